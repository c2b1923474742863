"""A scripted model (OpenAI's, Anthropic's and Gemini's APIs) and an OTLP receiver, on one loopback port."""

import gzip
import json
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

TEXT = json.loads(Path(__file__).with_name("scenario.json").read_text())
INPUT_TOKENS, OUTPUT_TOKENS, CACHED_TOKENS = 100, 10, 60  # of each call; the cached are among the input
FERRY_TOOLS = [("get_weather", {"city": "Port Vessary"}), ("book_ferry", {"route": "VES-ORL", "seats": 2})]


class Loopback(ThreadingHTTPServer):
    def __init__(self, tools):
        super().__init__(("127.0.0.1", 0), Handler)
        self.tools = list(tools)  # still to be asked for
        self.calls = 0
        self.exports = []

    def next_step(self, request):
        """A text, or a tool's name and arguments."""
        self.calls += 1
        if TEXT["check"] in request:
            return TEXT["verdict"]
        if "complexity_score" in request:  # Gemini CLI's router
            return '{"complexity_reasoning": "Two steps.", "complexity_score": 5}'
        return self.tools.pop(0) if self.tools else TEXT["answer"]


class Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def do_POST(self):
        body = self.read_body()
        if self.path.endswith("/traces"):
            self.server.exports.append(body)
        api = next((api for part, api in APIS.items() if part in self.path), None)
        if not api or "count_tokens" in self.path:
            return self.send("application/json", "{}")
        request = json.loads(body)
        model = request.get("model") or self.path.split("/")[-1].split(":")[0]
        whole, events = api(self.server.next_step(body.decode()), model, f"{self.server.calls}")
        if request.get("stream") or "stream" in self.path:
            lines = [
                f"event: {each.get('type')}\n" * ("type" in each) + f"data: {json.dumps(each)}\n\n"
                for each in events
            ]
            return self.send("text/event-stream", "".join(lines) + "data: [DONE]\n\n" * (api is openai))
        return self.send("application/json", json.dumps(whole))

    def read_body(self):
        body = self.rfile.read(int(self.headers.get("content-length", 0)))
        while self.headers.get("transfer-encoding") == "chunked":
            size = int(self.rfile.readline(), 16)
            body += self.rfile.read(size + 2)[:-2]
            if not size:
                break
        return gzip.decompress(body) if self.headers.get("content-encoding") == "gzip" else body

    def send(self, content_type, text):
        self.send_response(200)
        self.send_header("content-type", content_type)
        self.send_header("content-length", str(len(text.encode())))
        self.end_headers()
        self.wfile.write(text.encode())


def openai(step, model, number):
    message, finish = {"role": "assistant", "content": step}, "stop"
    if not isinstance(step, str):
        function = {"name": step[0], "arguments": json.dumps(step[1])}
        call = {"index": 0, "id": f"call_{number}", "type": "function", "function": function}
        message, finish = {"role": "assistant", "content": None, "tool_calls": [call]}, "tool_calls"
    usage = {
        "prompt_tokens": INPUT_TOKENS,
        "completion_tokens": OUTPUT_TOKENS,
        "total_tokens": INPUT_TOKENS + OUTPUT_TOKENS,
        "prompt_tokens_details": {"cached_tokens": CACHED_TOKENS},
    }
    head = {"id": f"reply-{number}", "object": "chat.completion", "created": 1, "model": model}
    chunk = head | {"object": "chat.completion.chunk"}
    return head | {"choices": [{"index": 0, "message": message, "finish_reason": finish}], "usage": usage}, [
        chunk | {"choices": [{"index": 0, "delta": message}]},
        chunk | {"choices": [{"index": 0, "delta": {}, "finish_reason": finish}]},
        chunk | {"choices": [], "usage": usage},
    ]


def anthropic(step, model, number):
    if isinstance(step, str):
        block, delta, stop = {"type": "text", "text": ""}, {"type": "text_delta", "text": step}, "end_turn"
    else:
        block, stop = {"type": "tool_use", "id": f"toolu_{number}", "name": step[0], "input": {}}, "tool_use"
        delta = {"type": "input_json_delta", "partial_json": json.dumps(step[1])}
    usage = {"input_tokens": INPUT_TOKENS - CACHED_TOKENS, "cache_read_input_tokens": CACHED_TOKENS}
    message = {"id": f"msg_{number}", "type": "message", "role": "assistant", "model": model, "content": []}
    return None, [
        {"type": "message_start", "message": message | {"usage": usage | {"output_tokens": 0}}},
        {"type": "content_block_start", "index": 0, "content_block": block},
        {"type": "content_block_delta", "index": 0, "delta": delta},
        {"type": "content_block_stop", "index": 0},
        {"type": "message_delta", "delta": {"stop_reason": stop}, "usage": {"output_tokens": OUTPUT_TOKENS}},
        {"type": "message_stop"},
    ]


def gemini(step, model, number):
    part = {"text": step} if isinstance(step, str) else {"functionCall": {"name": step[0], "args": step[1]}}
    reply = {
        "candidates": [{"content": {"role": "model", "parts": [part]}, "finishReason": "STOP"}],
        "usageMetadata": {"promptTokenCount": INPUT_TOKENS, "candidatesTokenCount": OUTPUT_TOKENS},
        "modelVersion": model,
        "responseId": number,
    }
    return reply, [reply]


APIS = {"/chat/completions": openai, "/v1/messages": anthropic, "enerateContent": gemini}
