"""Providers' URLs, and connections that a failover leaves behind."""

import asyncio
import socket
from urllib.parse import quote, urlsplit

import asyncpg
import pytest

from tests.support.certificates import make_certificates
from tests.support.postgres import Postgres, psql
from tests.support.relay import Relay
from tests.support.waiting import eventually_async
from tracegrade.adapters.store import failover
from tracegrade.adapters.store.database import OUTAGES, Database
from tracegrade.core.errors import BadInput, Unavailable


async def answer(url, query="SELECT 1"):
    db = await Database.connect(url)
    try:
        return await db.fetchval(query)
    finally:
        db.close()


async def test_parameters_of_libpq_and_of_providers(database_url):
    for query in [
        "connect_timeout=10&keepalives=1&keepalives_idle=30&keepalives_interval=10&keepalives_count=5",
        "keepalives=0&tcp_user_timeout=0&connect_timeout=0",
        "gssencmode=disable&channel_binding=prefer&sslsni=1&client_encoding=latin1",
        "pgbouncer=true&connection_limit=1&supa=base-pooler.x&schema=public",
        "workaround=supabase-pooler.vercel&max_connection_lifetime=0&max_idle_connection_lifetime=300",
        "pool_timeout=0&pool_max_conns=4&pool_min_conns=1&pool_max_conn_lifetime=1h",
        "hostaddr=127.0.0.1&target_session_attrs=read-write",
    ]:
        assert await answer(f"{database_url}?{query}", "SELECT 'é字'") == "é字", query
    options = f"{database_url}?options=-c%20work_mem%3D7MB&application_name=evals"
    assert await answer(options, "SHOW work_mem") == "7MB"
    assert await answer(options, "SHOW application_name") == "evals"
    assert await answer(database_url.replace("postgresql:", "postgresql+psycopg2:")) == 1


@pytest.mark.parametrize(
    ("query", "message"),
    [
        ("gssencmode=require", "cannot enforce this gssencmode"),
        ("require_auth=scram-sha-256", "cannot enforce this require_auth"),
        ("sslrootcert=system&sslmode=require", "needs sslmode=verify-full"),
        ("channel_binding=require&sslmode=disable", "contradicts"),
        ("channel_binding=required", "channel_binding must be"),
        ("connect_timeout=soon", "whole number"),
        ("sslmode=strict", "sslmode"),
    ],
)
async def test_protection_is_never_dropped(database_url, query, message):
    with pytest.raises(BadInput, match=message):
        await answer(f"{database_url}?{query}")


async def test_the_server_is_verified_where_the_url_asks_for_it(monkeypatch):
    with Postgres() as server:
        certificates = make_certificates(server.folder)
        server.stop()
        server.settings |= {"ssl": "on", "ssl_cert_file": certificates.cert, "ssl_key_file": certificates.key}
        server.start()
        encrypted = "SELECT ssl FROM pg_stat_ssl WHERE pid = pg_backend_pid()"
        verifying = ["sslrootcert=system", "sslmode=require&channel_binding=require", "sslaccept=strict"]
        for query in verifying:
            with pytest.raises(Unavailable, match="TLS"):
                await answer(f"{server.url}?{query}")
        assert await answer(f"{server.url}?channel_binding=require&sslrootcert={certificates.ca}", encrypted)
        assert await answer(f"{server.url}?sslaccept=strict&sslcert={certificates.ca}", encrypted)
        assert await answer(f"{server.url}?ssl=true", encrypted)
        monkeypatch.setenv("SSL_CERT_FILE", str(certificates.ca))
        for query in verifying:
            assert await answer(f"{server.url}?{query}", encrypted)
            with pytest.raises(Unavailable, match="TLS"):  # the certificate names 127.0.0.1 alone
                await answer(f"{server.url.replace('127.0.0.1', 'localhost')}?{query}")


async def is_refused(url):
    try:
        return not await answer(url)
    except (BadInput, Unavailable):
        return True


async def test_a_generated_password_may_be_pasted():
    password = "a#b[c]@d:e+f&g=h!é"
    with Postgres() as server:
        psql(server.url, f"ALTER ROLE postgres PASSWORD '{password}'")
        (server.folder / "data/pg_hba.conf").write_text("host all all 127.0.0.1/32 scram-sha-256\n")
        psql(server.url, "SELECT pg_reload_conf()")
        await eventually_async(lambda: is_refused(server.url))
        for written in password, quote(password):
            assert await answer(f"postgresql://postgres:{written}@{server.address}/postgres") == 1


async def test_a_silent_first_host_does_not_hide_the_second(database_url):
    place = urlsplit(database_url).netloc.rpartition("@")[2]
    with socket.create_server(("127.0.0.1", 0)) as silent:
        both = database_url.replace(place, f"127.0.0.1:{silent.getsockname()[1]},{place}")
        assert await answer(f"{both}?connect_timeout=2") == 1


async def test_work_that_waits_on_a_hanging_connection_is_freed(database_url, monkeypatch):
    monkeypatch.setattr(failover, "_ANSWER_SECONDS", 1)
    parts = urlsplit(database_url)
    with Relay((parts.hostname, parts.port)) as relay:
        db = await Database.connect(database_url.replace(parts.netloc.rpartition("@")[2], relay.address))

        async def well():
            return await db.fault() is None

        await eventually_async(well)
        relay.hang()
        waiting = asyncio.create_task(db.fetchval("SELECT 1"))
        assert await db.fault() == failover.UNREACHABLE
        await eventually_async(well)
        with pytest.raises(OUTAGES):
            await waiting
        assert await db.fetchval("SELECT 1") == 1

        with pytest.raises(asyncpg.DiskFullError):
            await db.execute("DO $$ BEGIN RAISE 'full' USING ERRCODE = 'disk_full'; END $$")
        assert await db.fault() == failover.DISK_FULL
        db.close()
