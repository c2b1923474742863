"""pip install langchain langchain-openai langfuse 'langsmith[otel]'. The argument is langfuse or langsmith."""

import os
import sys

from langchain.agents import create_agent
from langchain.agents.middleware import ToolRetryMiddleware
from langchain_core.runnables import RunnableLambda
from langchain_openai import ChatOpenAI
from scenario import CHECKER, MODEL, TEXT, URL, book_ferry, get_weather, start_tracing

errors_as_results = ToolRetryMiddleware(max_retries=0)
agent = create_agent(
    ChatOpenAI(model=MODEL),
    [get_weather, book_ferry],
    system_prompt=TEXT.system,
    middleware=[errors_as_results],
)


def reply(request):
    answer = agent.invoke({"messages": [("user", request["question"])]})["messages"][-1].content
    return {"answer": answer, "check": ChatOpenAI(model=CHECKER).invoke(TEXT.check + answer).content}


if sys.argv[1] == "langfuse":
    from langfuse import Langfuse
    from langfuse.langchain import CallbackHandler

    client = Langfuse(public_key="dummy", secret_key="dummy", base_url=URL)
    RunnableLambda(reply).invoke({"question": TEXT.question}, {"callbacks": [CallbackHandler()]})
    client.flush()
else:
    from langchain_core.tracers.langchain import wait_for_all_tracers

    os.environ.update(
        LANGSMITH_TRACING="true",
        LANGSMITH_OTEL_ENABLED="true",
        LANGSMITH_OTEL_ONLY="true",
        LANGSMITH_ENDPOINT=URL,
        LANGSMITH_API_KEY="dummy",
    )
    provider = start_tracing()
    RunnableLambda(reply).invoke({"question": TEXT.question})
    wait_for_all_tracers()
    provider.force_flush()
