"""Pages of a service whose judge fails or whose graders change, and one behind HTTPS."""

import json
import ssl
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread

import pytest
from playwright.sync_api import expect

from tests.support.model_server import Reply
from tests.support.service import Service
from tests.support.waiting import eventually
from tests.web.world import ADMIN, ask


def test_pages_tell_of_a_judge_outage_until_it_ends_and_outlast_a_new_grader(
    browser, model_server, database_url
):
    config = f"""
judge: {{base_url: "{model_server.url}"}}
graders: {{kind: {{type: judge, rubric: The answer is kind.}}}}
monitors: {{all: {{graders: [kind], sampling: {{rate: 1}}, feedback: true}}}}
gate: {{owners: [alice]}}
"""
    model_server.script = lambda request: Reply(status=503)
    env = {"ANTHROPIC_API_KEY": "dummy", "TRACEGRADE_TRUSTED_PROXIES": "127.0.0.1"}
    with Service(config, database_url, env=env) as service, browser.new_context() as context:
        page = context.new_page()
        page.goto(service.url)
        service.post("/v1/records", json.dumps({"trace_id": "t", "input": "Hi", "output": "Hello"}).encode())
        expect(page.get_by_role("alert")).to_contain_text("has not answered")
        expect(page.get_by_role("alert")).to_contain_text("503")
        assert all("has not answered" in service.get(path)[1] for path in ("/traces/t", "/monitors/all"))
        assert "/traces?id=t" in service.get("/traces")[1]  # before it has a verdict
        model_server.script = lambda request: Reply("pass")
        expect(page.locator(".series", has_text="kind")).to_contain_text("1 passed")
        expect(page.get_by_role("alert")).to_have_count(0)

        eventually(lambda: service.metric("tracegrade_verdicts_total", verdict="pass") == 1)
        service.config_path.write_text(config.replace("kind", "brief"))
        eventually(lambda: "all</a> / brief" in service.get("/?window=1h")[1])
        assert "Send your first trace" not in service.get("/?window=1h")[1]

        for name, offered in ("alice", True), ("bob", False):
            gate = ask(service, "/gate?version=v1", **{"X-Forwarded-User": name}).text
            assert ("Record the override" in gate) == offered


@pytest.fixture
def https_url(world, certificates):
    """A proxy that ends TLS, and adds no header that says so."""

    class Forward(BaseHTTPRequestHandler):
        def forward(self):
            upstream = HTTPConnection(world.address)
            body = self.rfile.read(int(self.headers.get("content-length", 0)))
            upstream.request(self.command, self.path, body, dict(self.headers))
            answer = upstream.getresponse()
            self.send_response_only(answer.status)
            for header in answer.getheaders():
                self.send_header(*header)
            self.end_headers()
            self.wfile.write(answer.read())
            upstream.close()

        do_GET = do_POST = forward

    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(certificates.cert, certificates.key)
    with ThreadingHTTPServer(("127.0.0.1", 0), Forward) as proxy:
        proxy.socket = tls.wrap_socket(proxy.socket, server_side=True, do_handshake_on_connect=False)
        Thread(target=proxy.serve_forever, daemon=True).start()
        yield f"https://127.0.0.1:{proxy.server_port}"
        proxy.shutdown()


def test_behind_https_the_cookie_is_secure_and_ends_with_logout(browser, world, https_url):
    with browser.new_context(ignore_https_errors=True) as context:
        page = context.new_page()
        page.goto(f"{https_url}/runs")
        page.get_by_label("Your name").fill("Ana")
        page.locator("[name=token]").fill(ADMIN)
        page.get_by_role("button", name="Log in").click()
        expect(page).to_have_url(f"{https_url}/runs")
        [cookie] = context.cookies()
        assert (cookie["secure"], cookie["httpOnly"]) == (True, True)
        page.get_by_role("button", name="Log out").click()
        expect(page.locator("h1")).to_have_text("Log in")
        context.add_cookies([cookie])
        page.goto(f"{https_url}/runs")
        expect(page.locator("h1")).to_have_text("Log in")
