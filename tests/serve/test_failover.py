"""The database fails over, or fills up, under a running service."""

import json
import os
import shutil
import time
from urllib.parse import urlsplit

import pytest

from tests.serve.common import APOLOGIES, closings
from tests.support.postgres import Postgres, _program, psql, unprivileged
from tests.support.process import run
from tests.support.relay import Relay
from tests.support.service import Service
from tests.support.waiting import eventually

SLOW = pytest.mark.skipif(not os.environ.get("TRACEGRADE_TEST_SLOW"), reason="set TRACEGRADE_TEST_SLOW=1")
CONFIG = APOLOGIES + "assembly: {quiet: 1s}"


def send(service, name):
    record = {"trace_id": name, "input": "q", "output": "a"}
    return service.post("/v1/records", json.dumps(record).encode())[0]


def admits(service, reason):
    status, text = service.get("/readyz")
    return status == 503 and reason in text and service.metric("tracegrade_database_up") == 0


def resumes(service, url, traces):
    began = time.monotonic()
    eventually(lambda: send(service, "after") == 200)
    eventually(lambda: closings(url).total() == traces)
    eventually(lambda: service.get("/readyz")[0] == 200 and service.metric("tracegrade_database_up") == 1)
    print(f"resumed after {time.monotonic() - began:.1f} s")


def test_a_spell_of_read_only(database_url):
    parts = urlsplit(database_url)
    name, server = parts.path[1:], parts._replace(path="/postgres").geturl()
    with Service(CONFIG, database_url) as service:
        psql(server, f"ALTER DATABASE {name} SET default_transaction_read_only = on")
        psql(server, f"SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE datname = '{name}'")
        eventually(lambda: admits(service, "read-only"))
        assert send(service, "during") == 503
        psql(server, f"ALTER DATABASE {name} RESET default_transaction_read_only")
        resumes(service, database_url, 1)


class Standby(Postgres):
    def __init__(self, primary):
        super().__init__()
        self.primary = primary

    def prepare(self):
        if os.geteuid() == 0:
            shutil.chown(self.folder, "nobody")
        options = ["--write-recovery-conf", "--checkpoint=fast", "--no-sync", "-D", self.folder / "data"]
        run(*unprivileged(), _program("pg_basebackup"), "-d", self.primary.url, *options, cwd="/")


@SLOW
def test_the_address_moves_to_a_standby_and_the_old_connections_hang():
    with (
        Postgres() as primary,
        Standby(primary) as standby,
        Relay(("127.0.0.1", primary.port)) as relay,
        Service(CONFIG, f"postgresql://postgres@{relay.address}/postgres") as service,
    ):
        assert send(service, "before") == 200
        eventually(lambda: closings(standby.url).total() == 1)
        relay.target = "127.0.0.1", standby.port
        relay.hang()
        eventually(lambda: admits(service, "read-only"))
        psql(standby.url, "SELECT pg_promote()")
        resumes(service, standby.url, 2)


@SLOW
def test_a_full_disk_is_named(database_url):
    with Service(CONFIG, database_url) as service:
        psql(
            database_url,
            """CREATE FUNCTION full_disk() RETURNS trigger LANGUAGE plpgsql
               AS $$ BEGIN RAISE 'no space left on device' USING ERRCODE = 'disk_full'; END $$;
               CREATE TRIGGER full_disk BEFORE INSERT ON inbox EXECUTE FUNCTION full_disk()""",
        )
        eventually(lambda: send(service, "during") == 503 and admits(service, "disk is full"))
        psql(database_url, "DROP TRIGGER full_disk ON inbox")
        resumes(service, database_url, 1)
