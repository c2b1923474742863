"""Named tokens, their roles, and the end of a login, on running replicas."""

import html
import importlib
import json
import pkgutil
import re
from contextlib import ExitStack

import pytest

from tests.serve.common import kafka_section
from tests.support.kafka import create_topic
from tests.support.postgres import Postgres
from tests.support.service import Service
from tests.support.waiting import eventually
from tests.web.test_pages import PAGES
from tests.web.world import ADMIN, ask
from tracegrade import web
from tracegrade.adapters.store.database import Database
from tracegrade.core.actor import Actor
from tracegrade.core.rights import Right, Role
from tracegrade.features.access.tokens import create_token
from tracegrade.web.rights import declared_right

API_ONLY = ["--role", "api"]


def bearer(token):
    return {"Authorization": f"Bearer {token}"}


def create(cli, name, role, **options):
    return cli("token", "create", name, "--role", role, **options).stdout.strip()


def log_in(service, token, name=""):
    return ask(service, "/login", {"token": token, "name": name}).headers["set-cookie"].partition(";")[0]


def test_every_route_declares_its_right_and_a_change_needs_more_than_reading():
    modules = [
        importlib.import_module(m.name) for m in pkgutil.walk_packages(web.__path__, f"{web.__name__}.")
    ]
    routes = [route for module in modules if hasattr(module, "router") for route in module.router.routes]
    assert len(routes) > 80
    rights = {(*route.methods, route.path): declared_right(route.endpoint) for route in routes}
    assert [route.path for route in routes if declared_right(route.endpoint) is None] == []
    assert not [route for route, right in rights.items() if route[0] != "GET" and right == Right.READ]
    public = {path for (_, path), right in rights.items() if right == Right.NONE}
    assert public == {"/healthz", "/readyz", "/metrics", "/login", "/logout"}


@pytest.mark.parametrize("role", [Role.LABEL, Role.CI])
async def test_a_page_offers_only_the_forms_that_the_role_may_send(world, role):
    db = await Database.connect(world.env["TRACEGRADE_DATABASE_URL"])
    token = (await create_token(db, f"some {role}", role, Actor("tester"))).token
    db.close()
    pages = "".join(
        world.get(path, bearer(token))[1] for path in (*PAGES, f"/incidents/{world.incident()['id']}")
    )
    forms = re.findall(r'<form[^>]*method="post" action="([^"]+)"(?:(?!</form>).)*<button', pages, re.S)
    assert {"label": "/labels", "ci": "/runs"}[role] in forms
    assert {ask(world, html.unescape(action), {}, **bearer(token)).status for action in set(forms)} == {400}


def test_roles_names_revocation_and_logout_hold_on_every_replica(cli, database_url):
    config = "gate: {owners: [alice]}"
    cli("migrate", config=config)
    env = {"TRACEGRADE_API_TOKEN": ADMIN, "TRACEGRADE_TRUSTED_PROXIES": "127.0.0.1"}
    with ExitStack() as stack:
        one, two = (stack.enter_context(Service(config, database_url, args=API_ONLY, env=env)) for _ in "12")
        ci, labeller, bob = create(cli, "ci", "ci"), create(cli, "lee", "label"), create(cli, "bob", "admin")

        def allowed(token):
            paths = ["/v1/records", "/api/labels", "/api/runs", "/api/gate", "/api/releases", "/api/erasures"]
            return [path for path in paths if two.post(path, b"{}", headers=bearer(token))[0] != 403]

        assert allowed(ci) == ["/v1/records", "/api/runs", "/api/gate"]
        assert allowed(labeller) == ["/api/labels"]
        assert len(allowed(bob)) == 6
        assert ask(one, "/releases", {"version": "v1"}, **bearer(labeller)).status == 403

        override = json.dumps({"version": "v1", "override": "urgent", "by": "alice"}).encode()
        for as_bob in (
            bearer(bob),
            bearer(ADMIN) | {"X-Forwarded-User": "bob"},
            {"Cookie": log_in(one, bob, "alice")},
        ):
            status, answer = two.post("/api/releases", override, headers=as_bob)
            assert (status, "only an owner" in answer) == (400, True)

        left, kept = log_in(one, labeller), log_in(one, labeller)
        assert "<bdi>lee</bdi>" in ask(two, "/changes", Cookie=left).text
        ask(one, "/logout", {}, Cookie=left)
        assert ask(two, "/changes", Cookie=left).headers["location"].startswith("/login")
        assert [ask(two, "/api/status", Cookie=cookie).status for cookie in (left, kept)] == [401, 200]

        cli("token", "revoke", "LEE")
        for replica in one, two:
            assert replica.get("/api/status", bearer(labeller))[0] == 401
            assert ask(replica, "/api/status", Cookie=kept).status == 401
    assert "already a token" in cli("token", "create", "Bob", "--role", "read", code=2).stderr
    listed = cli("token", "list", "--json").stdout
    assert [(t["name"], bool(t["revoked_at"])) for t in json.loads(listed)] == [
        ("bob", False),
        ("ci", False),
        ("lee", True),
    ]
    assert bob not in listed


async def test_a_named_token_closes_an_open_service_and_ingests_while_postgres_is_down(cli, kafka):
    config = kafka_section(await create_topic(kafka))
    with Postgres() as postgres, Service(config, postgres.url, kafka, args=API_ONLY) as service:
        assert service.get("/api/status")[0] == 200
        token = create(cli, "app", "ci", env={"TRACEGRADE_DATABASE_URL": postgres.url})
        assert service.get("/api/status")[0] == 401
        postgres.kill()
        eventually(lambda: "cannot be checked" in service.get("/api/status", bearer(token))[1])
        assert service.post("/v1/records", b'{"output": "x"}', headers=bearer(token))[0] == 200
        assert service.post("/v1/records", b'{"output": "x"}', headers=bearer("wrong"))[0] == 503
        assert service.post("/v1/records", b'{"output": "x"}')[0] == 401
