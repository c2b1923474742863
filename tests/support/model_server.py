"""A loopback stand-in for a model API, speaking Anthropic's Messages and OpenAI's Chat Completions.

    with ModelServer() as server:
        server.script = lambda request: Reply(status=429) if request.number < 3 else Reply()

Or as a process: `python -m tests.support.model_server --port 8080 --latency 2`.
"""

import argparse
import asyncio
import json
import re
import socket
import threading
import time
from dataclasses import dataclass

import uvloop
from aiohttp import web

from tracegrade.core.grading.prompt import PROBE_RUBRIC

MARKER = "WRONG"  # unless a script says otherwise, an answer holding this fails


@dataclass
class Request:
    body: dict
    path: str = "/v1/messages"
    headers: dict | None = None
    number: int = 0  # from 0, in order of arrival
    time: float = 0.0
    query: str = ""

    @property
    def prompt(self):
        """All the text that the model would read."""
        contents = [
            self.body.get("system", ""),
            *(message.get("content") for message in self.body["messages"]),
        ]
        return "\n".join(
            content if isinstance(content, str) else "".join(block.get("text", "") for block in content or ())
            for content in contents
        )

    @property
    def answer(self):
        """What is being graded: the answer, or the whole question when the judge is shown none."""
        question = str(self.body["messages"][-1]["content"])
        found = re.search(r"<answer>\n(.*)\n</answer>", question, re.DOTALL)
        return found[1] if found else question


@dataclass
class Reply:
    verdict: str | None = None  # by default, decided by MARKER
    score: float | None = None
    explanation: str = "Scripted."
    text: str | None = None  # sent in place of the verdict
    stop_reason: str = "end_turn"
    latency: float = 0.0
    hang: bool = False
    status: int = 200
    retry_after: float | str | None = None
    raw: bytes | None = None  # the whole response body
    input_tokens: int | None = None  # by default, a quarter of the prompt's length
    output_tokens: int = 40
    cached_tokens: int = 0


class ModelServer:
    def __init__(self, script=None, port=0, record=True):
        self.script = script or (lambda request: Reply())
        self.probe_script = lambda request: Reply()
        self.requests = []
        self.probes = []
        self.count = self.in_flight = self.most_in_flight = 0
        self._record = record
        self._socket = socket.create_server(("127.0.0.1", port))
        self.url = f"http://127.0.0.1:{self._socket.getsockname()[1]}"
        self.app = web.Application(client_max_size=2**28)
        for path in (
            "/v1/messages",
            "/{base:.+}/chat/completions",
            "/model/{m}/invoke",
            "/projects/{rest:.+}",
        ):
            self.app.router.add_post(path, self._handle)

    def __enter__(self):
        started = threading.Event()
        self._thread = threading.Thread(target=lambda: uvloop.run(self._serve(started)), daemon=True)
        self._thread.start()
        started.wait()
        return self

    def __exit__(self, *exception):
        self._loop.call_soon_threadsafe(self._stop.set)
        self._thread.join()

    def message(self, request, reply):
        """The reply as an Anthropic message."""
        verdict = reply.verdict or ("fail" if MARKER in request.answer else "pass")
        score = reply.score if reply.score is not None else 0.9 if verdict == "pass" else 0.1
        text = json.dumps({"explanation": reply.explanation, "verdict": verdict, "score": score})
        tokens = reply.input_tokens if reply.input_tokens is not None else len(request.prompt) // 4
        return {
            "id": f"msg_{request.number}",
            "type": "message",
            "role": "assistant",
            "model": request.body.get("model", ""),
            "content": [
                {"type": "thinking", "thinking": "", "signature": ""},
                {"type": "text", "text": text if reply.text is None else reply.text},
            ],
            "stop_reason": reply.stop_reason,
            "usage": {
                "input_tokens": tokens - reply.cached_tokens,
                "cache_read_input_tokens": reply.cached_tokens,
                "output_tokens": reply.output_tokens,
            },
        }

    def _completion(self, request, reply):
        message = self.message(request, reply)
        finish = {"end_turn": "stop", "max_tokens": "length", "refusal": "content_filter"}[reply.stop_reason]
        said = {"role": "assistant", "content": message["content"][-1]["text"]}
        prompt_tokens = message["usage"]["input_tokens"] + reply.cached_tokens
        return {
            "id": f"chatcmpl-{request.number}",
            "object": "chat.completion",
            "created": int(time.time()),
            "model": message["model"],
            "choices": [{"index": 0, "message": said, "finish_reason": finish}],
            "usage": {
                "prompt_tokens": prompt_tokens,
                "prompt_tokens_details": {"cached_tokens": reply.cached_tokens},
                "completion_tokens": reply.output_tokens,
                "total_tokens": prompt_tokens + reply.output_tokens,
            },
        }

    async def _serve(self, started):
        self._loop, self._stop = asyncio.get_running_loop(), asyncio.Event()
        runner = web.AppRunner(self.app, access_log=None, handler_cancellation=True, shutdown_timeout=0.05)
        await runner.setup()
        await web.SockSite(runner, self._socket, backlog=4096).start()
        started.set()
        await self._stop.wait()
        await runner.cleanup()

    def _reply_to(self, request):
        if PROBE_RUBRIC in request.prompt:
            self.probes.append(request)
            return self.probe_script(request)
        self.count += 1
        if self._record:
            self.requests.append(request)
        return self.script(request)

    async def _handle(self, http):
        request = Request(
            await http.json(), http.path, dict(http.headers), self.count, time.monotonic(), http.query_string
        )
        reply = self._reply_to(request)
        self.in_flight += 1
        self.most_in_flight = max(self.most_in_flight, self.in_flight)
        try:
            await asyncio.sleep(3600 if reply.hang else reply.latency)
        finally:
            self.in_flight -= 1
        headers = {} if reply.retry_after is None else {"retry-after": str(reply.retry_after)}
        if reply.raw is not None:
            return web.Response(body=reply.raw, status=reply.status, headers=headers)
        if reply.status != 200:
            error = {"type": "error", "error": {"type": "api_error", "message": reply.explanation}}
            return web.json_response(error, status=reply.status, headers=headers)
        render = self._completion if http.path.endswith("completions") else self.message
        return web.json_response(render(request, reply))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--port", type=int, default=0)
    parser.add_argument("--latency", type=float, default=0.0, help="seconds before each reply")
    parser.add_argument("--text", help="sent in place of the verdict")
    arguments = parser.parse_args()
    reply = Reply(latency=arguments.latency, text=arguments.text)
    with ModelServer(lambda request: reply, arguments.port, record=False) as server:
        print(server.url, flush=True)
        threading.Event().wait()


if __name__ == "__main__":
    main()
