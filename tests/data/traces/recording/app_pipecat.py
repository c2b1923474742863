"""pip install 'pipecat-ai[openai,tracing]'. The pipeline is driven by text, without audio."""

import asyncio

from pipecat.adapters.schemas.tools_schema import ToolsSchema
from pipecat.frames.frames import EndFrame, LLMContextFrame
from pipecat.pipeline.pipeline import Pipeline
from pipecat.pipeline.runner import PipelineRunner
from pipecat.pipeline.task import PipelineParams, PipelineTask
from pipecat.processors.aggregators.llm_context import LLMContext
from pipecat.processors.aggregators.llm_response_universal import LLMAssistantAggregator
from pipecat.services.openai.llm import OpenAILLMService
from scenario import MODEL, TEXT, URL, start_tracing

start_tracing()


async def get_weather(params, city: str):
    """Gives the weather."""
    await params.result_callback(TEXT.weather)


async def book_ferry(params, route: str, seats: int):
    """Books seats."""
    await params.result_callback({"error": TEXT.failure})


async def main():
    llm = OpenAILLMService(api_key="dummy", base_url=f"{URL}/v1", model=MODEL)
    for tool in (get_weather, book_ferry):
        llm.register_direct_function(tool)
    messages = [{"role": "system", "content": TEXT.system}, {"role": "user", "content": TEXT.question}]
    context = LLMContext(messages, ToolsSchema([get_weather, book_ferry]))
    metrics = PipelineParams(enable_metrics=True, enable_usage_metrics=True)
    task = PipelineTask(Pipeline([llm, LLMAssistantAggregator(context)]), params=metrics, enable_tracing=True)

    async def talk():
        await task.queue_frame(LLMContextFrame(context))
        while context.messages[-1].get("content") != TEXT.answer:
            await asyncio.sleep(0.1)
        check = LLMContext([{"role": "user", "content": TEXT.check + TEXT.answer}])
        await task.queue_frames([LLMContextFrame(check), EndFrame()])

    await asyncio.gather(PipelineRunner().run(task), asyncio.wait_for(talk(), 30))


asyncio.run(main())
