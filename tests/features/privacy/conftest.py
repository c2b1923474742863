import json

import pytest

from tests.support.ledger import ledger_holds
from tracegrade.features.intake.ingest import ingest
from tracegrade.features.intake.replay import refuse


@pytest.fixture
def feed(tmp_path):
    """`await feed(runtime, *records)` ingests plain records or OTLP/JSON requests."""

    async def feed(runtime, *records):
        path = tmp_path / "traces.jsonl"
        path.write_text("\n".join(map(json.dumps, records)))
        return await ingest(runtime, [path], refuse, own_time=False)

    return feed


@pytest.fixture
def tables_holding(db):
    """`await tables_holding(text)`: the names of the tables with that text anywhere in a row."""

    async def tables_holding(text):
        tables = await db.fetch("SELECT tablename FROM pg_tables WHERE schemaname = 'public'")
        query = "SELECT EXISTS (SELECT FROM {} r WHERE strpos(r::text, $1) > 0 OR strpos(r::text, $2) > 0)"
        names = {
            name for (name,) in tables if await db.fetchval(query.format(name), text, text.encode().hex())
        }
        return names | {"ledger"} if await ledger_holds(db, text) else names

    return tables_holding


@pytest.fixture
def judge_section(model_server, monkeypatch):
    monkeypatch.setenv("ANTHROPIC_API_KEY", "dummy")
    return f"judge: {{base_url: '{model_server.url}'}}\n"
