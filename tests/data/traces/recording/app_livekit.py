"""pip install livekit-agents livekit-plugins-openai. The session is driven by text, without a room."""

import asyncio

from livekit.agents import Agent, AgentSession, ChatContext, function_tool, telemetry
from livekit.plugins import openai
from scenario import CHECKER, MODEL, TEXT, URL, request_span, start_tracing

telemetry.set_tracer_provider(start_tracing())


@function_tool
async def get_weather(city: str):
    """Gives the weather."""
    return TEXT.weather


@function_tool
async def book_ferry(route: str, seats: int):
    """Books seats."""
    raise RuntimeError(TEXT.failure)


async def main():
    with request_span():
        async with AgentSession(llm=openai.LLM(model=MODEL, base_url=f"{URL}/v1")) as session:
            await session.start(Agent(instructions=TEXT.system, tools=[get_weather, book_ferry]))
            await session.run(user_input=TEXT.question)
            check = ChatContext()
            check.add_message(role="user", content=TEXT.check + session.history.items[-1].text_content)
            async with openai.LLM(model=CHECKER, base_url=f"{URL}/v1").chat(chat_ctx=check) as stream:
                async for _ in stream:
                    pass


asyncio.run(main())
