import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer


@pytest.fixture
async def application():
    """Answers with whatever `application.answer` makes of the case."""

    async def handle(request):
        return await server.answer(await request.json(), request)

    app = web.Application()
    app.router.add_post("/", handle)
    async with TestServer(app) as server:
        server.address = str(server.make_url("/"))
        yield server
