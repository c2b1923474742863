"""pip install crewai openinference-instrumentation-crewai openinference-instrumentation-openai"""

from crewai import LLM, Agent, Crew, Task
from crewai.tools import tool
from openinference.instrumentation.crewai import CrewAIInstrumentor
from openinference.instrumentation.openai import OpenAIInstrumentor
from scenario import CHECKER, MODEL, TEXT, book_ferry, get_weather, request_span, start_tracing

provider = start_tracing()
CrewAIInstrumentor().instrument(tracer_provider=provider)
OpenAIInstrumentor().instrument(tracer_provider=provider)
agent = Agent(
    role="Clerk",
    goal="Help travellers",
    backstory=TEXT.system,
    tools=[tool(get_weather), tool(book_ferry)],
    llm=LLM(MODEL, provider="openai"),
)
task = Task(description="{question}", expected_output="A short reply", agent=agent)
with request_span():
    answer = Crew(agents=[agent], tasks=[task]).kickoff({"question": TEXT.question}).raw
    LLM(CHECKER, provider="openai").call(TEXT.check + answer)
