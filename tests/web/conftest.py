import pytest
from playwright.sync_api import expect, sync_playwright

from tests.support.process import tool
from tests.web.world import ADMIN, worlds

QUIET = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]

expect.set_options(timeout=30_000)


@pytest.fixture(scope="package")
def start_world(postgres_url, tmp_path_factory):
    with worlds(postgres_url, tmp_path_factory.mktemp("world")) as start:
        yield start


@pytest.fixture(scope="package")
def world(start_world):
    with start_world() as started:
        yield started


@pytest.fixture(scope="module")
def browser():
    """For one module only: while it is open, its event loop would stop any async test."""
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=tool("chromium", "chromium-browser"), args=QUIET)


@pytest.fixture
def visitor(browser, world):
    """A page that has not logged in."""
    with browser.new_context(base_url=world.url) as context:
        yield context.new_page()


@pytest.fixture
def page(visitor):
    """Logged in with the admin token. A script error or a breach of the content policy fails the test."""
    problems = []
    visitor.on("pageerror", problems.append)
    visitor.on(
        "console", lambda message: "Content Security Policy" in message.text and problems.append(message)
    )
    visitor.request.post("/login", form={"name": "Мария", "token": ADMIN}, max_redirects=0)
    yield visitor
    assert not problems
