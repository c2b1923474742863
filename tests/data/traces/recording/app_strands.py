"""pip install 'strands-agents[openai]' openinference-instrumentation-strands-agents"""

from openinference.instrumentation.strands_agents import StrandsAgentsToOpenInferenceProcessor
from scenario import CHECKER, MODEL, TEXT, book_ferry, get_weather, request_span, start_tracing
from strands import Agent, tool
from strands.models.openai import OpenAIModel

start_tracing(StrandsAgentsToOpenInferenceProcessor())
agent = Agent(
    OpenAIModel(model_id=MODEL), tools=[tool(get_weather), tool(book_ferry)], system_prompt=TEXT.system
)
with request_span():
    answer = str(agent(TEXT.question)).strip()
    Agent(OpenAIModel(model_id=CHECKER))(TEXT.check + answer)
