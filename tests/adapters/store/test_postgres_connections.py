import asyncio

import pytest

from tests.support.certificates import make_certificates
from tests.support.postgres import PgBouncer, Postgres, psql
from tests.support.process import free_port
from tracegrade.adapters.environment import read_settings
from tracegrade.adapters.store.database import Database
from tracegrade.adapters.store.migrate import migrate
from tracegrade.core.config.model import Config
from tracegrade.serve.connections import check_connections


@pytest.fixture(scope="module")
def tls_only(certificates):
    with Postgres(certificates) as server:
        yield server.url


async def check(**settings):
    database, kafka = await check_connections(Config(), read_settings(**settings))
    assert kafka.ok
    return database


async def test_tls_is_verified(tls_only, certificates, tmp_path):
    url = f"{tls_only}?sslmode=verify-full&sslrootcert={certificates.ca}"
    db = await Database.connect(url)
    assert await db.fetchval("SELECT ssl FROM pg_stat_ssl WHERE pid = pg_backend_pid()")
    db.close()
    stranger = make_certificates(tmp_path).ca
    refused = await check(database_url=f"{tls_only}?sslmode=verify-full&sslrootcert={stranger}")
    assert not refused.ok
    assert "certificate verify failed" in refused.detail


async def test_check_says_what_to_fix(tls_only, tmp_path):
    psql(tls_only, "CREATE ROLE visitor LOGIN; REVOKE CREATE ON SCHEMA public FROM PUBLIC")
    psql(tls_only, "CREATE DATABASE western ENCODING 'LATIN1' TEMPLATE template0")
    for url, advice in [
        (f"postgresql://u:hunter2@127.0.0.1:{free_port()}/d", "check the URL's host"),
        (f"{tls_only}?sslmode=disable", "no encryption"),
        (f"{tls_only}?default_transaction_read_only=on", "point the URL at the primary"),
        (tls_only.replace("postgres@", "visitor@"), "visitor may not create tables"),
        (tls_only.removesuffix("postgres") + "western", "ENCODING 'UTF8'"),
    ]:
        found = await check(database_url=url)
        assert (found.ok, advice in found.detail, "hunter2" in found.detail) == (False, True, False), found
    assert not (await check(private_database=False)).ok
    assert (await check(home=tmp_path)).ok


async def test_replicas_migrate_at_once_through_pgbouncer(database_url):
    with PgBouncer(database_url) as pooler:
        replicas = [await Database.connect(pooler.url) for _ in range(3)]
        applied = await asyncio.gather(*map(migrate, replicas))
        assert sorted(map(bool, applied)) == [False, False, True]
        answers = await asyncio.gather(
            *(replicas[n % 3].fetchval("SELECT $1::int + 1", n) for n in range(200))
        )
        assert answers == list(range(1, 201))
        for replica in replicas:
            replica.close()
