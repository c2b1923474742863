"""The Message Batches routes of the loopback model server."""

import json

from aiohttp import web

from tests.support.model_server import ModelServer, Request


class BatchServer(ModelServer):
    """Batches stay in progress until `ended` is set. Results come in reverse order."""

    def __init__(self):
        super().__init__()
        self.batches = {}
        self.ended = True
        self.refusal = None  # the message of a 400 for each new batch
        self.app.router.add_post("/v1/messages/batches", self._create)
        self.app.router.add_get("/v1/messages/batches/{id}", self._retrieve)
        self.app.router.add_get("/v1/messages/batches/{id}/results", self._results)

    async def _create(self, http):
        if self.refusal:
            return web.json_response({"type": "error", "error": {"message": self.refusal}}, status=400)
        requests = (await http.json())["requests"]
        assert len({request["custom_id"] for request in requests}) == len(requests)
        batch = f"msgbatch_{len(self.batches)}"
        self.batches[batch] = requests
        return web.json_response({"id": batch, "type": "message_batch", "processing_status": "in_progress"})

    async def _retrieve(self, http):
        batch = http.match_info["id"]
        if batch not in self.batches:
            raise web.HTTPNotFound
        status = "ended" if self.ended else "in_progress"
        # Behind a gateway, this is the provider's own address, which must not be followed.
        results = f"{self.url}/past-the-gateway" if self.ended else None
        return web.json_response({"id": batch, "processing_status": status, "results_url": results})

    async def _results(self, http):
        lines = []
        for entry in reversed(self.batches[http.match_info["id"]]):
            request = Request(entry["params"])
            reply = self.script(request)
            result = {"type": "succeeded", "message": self.message(request, reply)}
            if reply.status == 400:
                error = {"type": "invalid_request_error", "message": reply.explanation}
                result = {"type": "errored", "error": {"type": "error", "error": error}}
            elif reply.status != 200:
                result = {"type": "expired"}
            lines.append(json.dumps({"custom_id": entry["custom_id"], "result": result}))
        return web.Response(body="\n".join(lines).encode(), content_type="application/binary")
