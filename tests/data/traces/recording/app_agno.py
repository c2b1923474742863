"""pip install agno openai openinference-instrumentation-agno"""

from agno.agent import Agent
from agno.models.openai import OpenAIChat
from openinference.instrumentation.agno import AgnoInstrumentor
from scenario import CHECKER, MODEL, TEXT, book_ferry, get_weather, request_span, start_tracing

AgnoInstrumentor().instrument(tracer_provider=start_tracing())
agent = Agent(
    model=OpenAIChat(id=MODEL), instructions=TEXT.system, tools=[get_weather, book_ferry], telemetry=False
)
with request_span():
    answer = agent.run(TEXT.question).content
    Agent(model=OpenAIChat(id=CHECKER), telemetry=False).run(TEXT.check + answer)
