"""pip install semantic-kernel"""

import asyncio
import os

from scenario import CHECKER, MODEL, TEXT, book_ferry, get_weather, request_span, start_tracing

os.environ["SEMANTICKERNEL_EXPERIMENTAL_GENAI_ENABLE_OTEL_DIAGNOSTICS_SENSITIVE"] = "true"
start_tracing()


async def main():
    from semantic_kernel import Kernel
    from semantic_kernel.agents import ChatCompletionAgent
    from semantic_kernel.connectors.ai.open_ai import OpenAIChatCompletion
    from semantic_kernel.functions import kernel_function

    kernel = Kernel()
    kernel.add_functions("ferry", [kernel_function(get_weather), kernel_function(book_ferry)])
    service = OpenAIChatCompletion(ai_model_id=MODEL)
    agent = ChatCompletionAgent(kernel=kernel, service=service, name="clerk", instructions=TEXT.system)
    checker = ChatCompletionAgent(service=OpenAIChatCompletion(ai_model_id=CHECKER), name="second")
    with request_span():
        answer = await agent.get_response(TEXT.question)
        await checker.get_response(TEXT.check + str(answer))


asyncio.run(main())
