"""pip install openai-agents openinference-instrumentation-openai-agents. The check is an output guardrail."""

import agents
from openinference.instrumentation.openai_agents import OpenAIAgentsInstrumentor
from scenario import CHECKER, MODEL, TEXT, book_ferry, get_weather, start_tracing

agents.set_default_openai_api("chat_completions")
agents.set_trace_processors([])  # the default one exports to OpenAI
OpenAIAgentsInstrumentor().instrument(tracer_provider=start_tracing())


@agents.output_guardrail
async def second_look(context, agent, answer):
    result = await agents.Runner.run(agents.Agent("second", model=CHECKER), TEXT.check + answer)
    return agents.GuardrailFunctionOutput(result.final_output, tripwire_triggered=False)


tools = [agents.function_tool(get_weather), agents.function_tool(book_ferry)]
agent = agents.Agent(
    "clerk", instructions=TEXT.system, model=MODEL, tools=tools, output_guardrails=[second_look]
)
agents.Runner.run_sync(agent, TEXT.question)
