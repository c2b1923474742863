"""pip install 'smolagents[openai]' openinference-instrumentation-smolagents"""

from openinference.instrumentation.smolagents import SmolagentsInstrumentor
from scenario import CHECKER, MODEL, TEXT, book_ferry, get_weather, request_span, start_tracing
from smolagents import OpenAIServerModel, ToolCallingAgent, tool

SmolagentsInstrumentor().instrument(tracer_provider=start_tracing())
agent = ToolCallingAgent([tool(get_weather), tool(book_ferry)], OpenAIServerModel(MODEL), verbosity_level=-1)
with request_span():
    answer = agent.run(TEXT.question)
    OpenAIServerModel(CHECKER).generate([{"role": "user", "content": TEXT.check + answer}])
