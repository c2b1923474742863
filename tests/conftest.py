"""Fixtures that every area shares. Servers are real: see docs/contributing.md."""

import os
import subprocess
from contextlib import AsyncExitStack

import hypothesis
import pytest
from hypothesis.internal.conjecture import providers

from tests.support.process import MissingTool
from tests.support.service import TRACEGRADE

hypothesis.settings.register_profile(
    "repeatable",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=[hypothesis.HealthCheck.too_slow],
)
hypothesis.settings.load_profile("repeatable")
# Hypothesis also draws from the literals of whichever modules are loaded, which varies from run to run.
providers._get_local_constants = lambda: providers._local_constants


def pytest_configure():
    """No test may reach the developer's own database, broker, collector or model account."""
    for name in list(os.environ):
        if name.startswith(("ANTHROPIC_", "OPENAI_", "OTEL_", "TRACEGRADE_")) and "_TEST_" not in name:
            del os.environ[name]
    os.environ["TRACEGRADE_VECTORS"] = "ngrams"  # nor a model hub
    os.environ["TRACEGRADE_GRPC"] = "false"  # nor take port 4317; a test passes --grpc and a --grpc-port


@pytest.hookimpl(optionalhook=True)
def pytest_xdist_make_scheduler(config, log):
    """The files of tests/web go to one worker together. Apart, each would build their installation again."""
    from xdist.scheduler import LoadFileScheduling

    class WebTogether(LoadFileScheduling):
        def _split_scope(self, nodeid):
            return "tests/web" if nodeid.startswith("tests/web/") else super()._split_scope(nodeid)

    return WebTogether(config, log) if config.getvalue("dist") == "loadfile" else None


@pytest.hookimpl(wrapper=True)
def pytest_runtest_setup():
    try:
        return (yield)
    except MissingTool as missing:
        if os.environ.get("CI"):
            raise
        pytest.skip(str(missing))


pytest_runtest_call = pytest_runtest_setup


@pytest.fixture(scope="session")
def postgres_url():
    from tests.support.postgres import Postgres

    if url := os.environ.get("TRACEGRADE_TEST_POSTGRES_URL"):
        yield url
    else:
        with Postgres() as server:
            yield server.url


@pytest.fixture(scope="session")
def kafka():
    """A bootstrap address. Tests share the broker, so each names its topics and group with `unique`."""
    from tests.support.kafka import Kafka

    if address := os.environ.get("TRACEGRADE_TEST_KAFKA"):
        yield address
    else:
        with Kafka() as server:
            yield server.address


@pytest.fixture
def database_url(postgres_url):
    """A new, empty database."""
    from tests.support.postgres import fresh_database

    with fresh_database(postgres_url) as url:
        yield url


@pytest.fixture
async def db(database_url):
    from tracegrade.adapters.store.database import Database
    from tracegrade.adapters.store.migrate import migrate

    database = await Database.connect(database_url)
    await migrate(database)
    yield database
    database.close()


@pytest.fixture
async def make_runtime(database_url, tmp_path):
    """`await make_runtime(yaml_text, **settings)`. It writes the tracegrade.yaml that `cli` then finds."""
    from tracegrade.adapters.environment import read_settings
    from tracegrade.features.runtime import open_runtime

    async with AsyncExitStack() as stack:

        async def make(yaml_text="{}", **settings):
            path = tmp_path / "tracegrade.yaml"
            path.write_text(yaml_text, "utf-8")
            given = {"database_url": database_url, "home": tmp_path / "home"} | settings
            return await stack.enter_async_context(open_runtime(path, read_settings(**given)))

        yield make


@pytest.fixture
def cli(database_url, tmp_path):
    """Runs the real command in `tmp_path`, and checks that it exits with `code` (None accepts any)."""

    def run(*args, code=0, config=None, env=None, input=None, timeout=120):
        if config is not None:
            (tmp_path / "tracegrade.yaml").write_text(config, "utf-8")
        places = {"TRACEGRADE_DATABASE_URL": database_url, "TRACEGRADE_HOME": str(tmp_path / "home")}
        done = subprocess.run(
            [*TRACEGRADE, *map(str, args)],
            cwd=tmp_path,
            env=os.environ | places | (env or {}),
            input=input or "",
            capture_output=True,
            encoding="utf-8",
            timeout=timeout,
            check=False,
        )
        assert code in (None, done.returncode), f"exit {done.returncode}\n{done.stdout}{done.stderr}"
        return done

    return run


@pytest.fixture
def model_server():
    from tests.support.model_server import ModelServer

    with ModelServer() as server:
        yield server


@pytest.fixture(scope="session")
def certificates(tmp_path_factory):
    from tests.support.certificates import make_certificates

    return make_certificates(tmp_path_factory.mktemp("certificates"))
