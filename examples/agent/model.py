"""A stand-in for a model, so that the example needs no account. It calls the tool, then reports its result."""

import json
import re
import sys
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


def reply_to(last):
    if last["role"] == "tool":
        found = last["content"] != "not found"
        return {
            "content": f"Your order is {last['content']}." if found else "Sorry, I cannot find that order."
        }
    if number := re.search(r"#?\d+", last["content"]):
        function = {"name": "order_status", "arguments": json.dumps({"number": number[0]})}
        return {"tool_calls": [{"id": "call_1", "type": "function", "function": function}]}
    return {"content": "Which order do you mean?"}


class Completions(BaseHTTPRequestHandler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        message = {"role": "assistant", **reply_to(request["messages"][-1])}
        finish = "tool_calls" if "tool_calls" in message else "stop"
        completion = {
            "id": "chatcmpl-1",
            "object": "chat.completion",
            "created": 1,
            "model": request["model"],
            "choices": [{"index": 0, "message": message, "finish_reason": finish}],
        }
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(completion).encode())


if __name__ == "__main__":
    ThreadingHTTPServer(("127.0.0.1", int(sys.argv[1])), Completions).serve_forever()
