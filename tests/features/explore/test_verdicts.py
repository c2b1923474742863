"""Finding, counting and exporting kept verdicts."""

import csv
import io
import json
import random
import time
from datetime import UTC, datetime

import pytest
from pyarrow import parquet

from tracegrade.adapters.store import verdict_search
from tracegrade.adapters.store.retention import expire_rows
from tracegrade.core.config.console import ConsoleConfig
from tracegrade.core.errors import BadInput
from tracegrade.features.explore import export, matches, verdicts
from tracegrade.features.explore.indexing import keep_index_fresh
from tracegrade.features.explore.query import VerdictQuery
from tracegrade.features.explore.verdicts import list_verdicts, select
from tracegrade.features.intake.ingest import ingest
from tracegrade.features.meaning.topics import topics

CONFIG = """
console: {trace_url: "https://traces.example/t/{trace_id}?from={from_ms}"}
graders:
  polite: {type: contains, text: WRONG, negate: true}
  short: {type: contains, text: LONG, negate: true}
monitors:
  support: {graders: [polite, short], segment_by: [model, attributes.tenant]}
"""
START = (int(time.time()) // 3600 - 5) * 3600


def at(seconds):
    return datetime.fromtimestamp(START + seconds, UTC).isoformat()


def record(number, **fields):
    return {
        "trace_id": f"t{number}",
        "time": at(number * 30),
        "model": ("small", "large")[number % 2],
        "user_id": f"customer-{number % 10}",
        "input": "请问退款需要多长时间" if number % 20 == 0 else f"Where is parcel {number}?",
        "output": "WRONG" if number % 4 == 0 else "LONG" if number % 5 == 0 else "Fine",
        "attributes": {"tenant": "xyz"[number % 3], "plan": "pro" if number < 7 else "free"},
    } | fields


async def load(runtime, folder, records):
    (folder / "in.jsonl").write_text("\n".join(map(json.dumps, records)))
    await ingest(runtime, [folder / "in.jsonl"], pytest.fail, own_time=True)


@pytest.fixture
async def runtime(make_runtime, tmp_path):
    made = await make_runtime(CONFIG)
    await load(made, tmp_path, map(record, range(60)))
    return made


async def ask(runtime, limit=1000, cursor=None, **filters):
    return await list_verdicts(runtime, VerdictQuery(**filters), limit, cursor, thorough=True)


async def exported(runtime, form, **filters):
    wanted = await select(runtime, VerdictQuery(**filters))
    return b"".join([piece async for piece in export.export_verdicts(runtime, wanted, form)])


async def test_each_filter_finds_its_units_and_says_what_was_seen(runtime):
    for filters, numbers, seen in [
        ({}, range(60), (60, 60)),
        ({"grader": "polite", "verdict": "fail"}, range(0, 60, 4), (15, 15)),
        ({"verdict": "fail"}, {*range(0, 60, 4), *range(0, 60, 5)}, (15, 24)),
        ({"where": ["attributes.tenant=x", "model=small"]}, range(0, 60, 6), (10, 10)),
        ({"where": ["segment=small", "segment=large"]}, range(60), (60, 60)),
        ({"where": ["model=none"]}, [], (0, 0)),
        ({"where": ["attributes.plan=pro"]}, range(7), None),
        ({"where": ["user_id=customer-3"]}, range(3, 60, 10), None),
        ({"since": at(60), "until": at(180)}, range(2, 6), (4, 4)),
        ({"since": at(61), "until": at(180)}, range(3, 6), (2, 4)),
        ({"since": "1h"}, [], (0, 0)),
        ({"grader": "polite", "max_score": 0}, range(0, 60, 4), None),
        ({"search": "退款"}, range(0, 60, 20), None),
        ({"search": "PARC 17"}, [17], None),
        ({"search": " customer-3 "}, range(3, 60, 10), None),
        ({"search": "nowhere"}, [], None),
    ]:
        page = await ask(runtime, **filters)
        assert {row.trace_id for row in page.rows} == {f"t{n}" for n in numbers}, filters
        assert (page.kept, page.seen_between) == (len(numbers), seen), filters
        assert page.seen == (seen[0] if seen and seen[0] == seen[1] else None)


async def test_a_query_that_could_never_match_names_its_mistake(runtime):
    for filters, message in [
        ({"monitor": "suport"}, "suport"),
        ({"where": ["tenant=x"]}, "attributes.tenant"),
        ({"where": ["model"]}, "FIELD=VALUE"),
        ({"since": "01/02/2027"}, "2027-01-02"),
        ({"since": "1h", "until": "2h"}, "before"),
        ({"search": "?!"}, "punctuation"),
        ({"cursor": "ü"}, "cursor"),
    ]:
        with pytest.raises(BadInput, match=message):
            await ask(runtime, **filters)


@pytest.mark.parametrize("walked", [4, 3000])
async def test_a_search_is_paged_without_loss_while_more_arrive(runtime, tmp_path, monkeypatch, walked):
    monkeypatch.setattr(verdict_search, "_FEWEST_WALKED", walked)
    monkeypatch.setattr(verdict_search, "_WALKED_FOR_EACH", 1)
    whole = (await ask(runtime, search="fine")).rows
    page = await ask(runtime, 7, search="fine")
    rows = page.rows
    await load(runtime, tmp_path, map(record, range(60, 70)))
    while page.next:
        page = await ask(runtime, 7, page.next, search="fine")
        rows += page.rows
    assert rows == whole
    assert len(rows) == 72


async def test_a_value_that_is_counted_under_another_name_is_still_found(make_runtime, tmp_path):
    runtime = await make_runtime(CONFIG)
    long = "arn:" + "x" * 90
    tenants = ["Müller & Söhne GmbH + Co. KG", long + "a", long + "b", ["listed"], "plain"]
    await load(runtime, tmp_path, (record(n, attributes={"tenant": name}) for n, name in enumerate(tenants)))

    async def found(tenant):
        page = await ask(runtime, where=[f"attributes.tenant={tenant}"])
        return {row.trace_id for row in page.rows}, page.seen

    assert [await found(name) for name in tenants[:2]] == [({"t0"}, None), ({"t1"}, None)]
    assert [await found(name) for name in ("plain", "(content)")] == [({"t4"}, None), ({"t0"}, 1)]
    assert (await found("listed"))[0] == {"t3"}
    await load(runtime, tmp_path, (record(n, attributes={"tenant": f"c{n}"}) for n in range(10, 130)))
    assert await found("c128") == ({"t128"}, None)  # past the hundred values that are counted by name


async def test_what_is_redacted_is_found_by_its_substitute(runtime, tmp_path):
    emails = {98: "ben@example.com", 99: "ana@example.com"}
    await load(
        runtime,
        tmp_path,
        (record(n, input=f"I am {e}.", attributes={"tenant": e}) for n, e in emails.items()),
    )
    page = await ask(runtime, where=[f"attributes.tenant={emails[99]}"])
    assert ({row.trace_id for row in page.rows}, page.seen) == ({"t99"}, None)  # counted as (content)
    assert emails[99] not in page.rows[0].input
    assert (await ask(runtime, search=f"am {emails[99]}")).rows == page.rows
    assert (await ask(runtime, search=f"parcel {emails[99]}")).rows == []
    await load(runtime, tmp_path, [record(97, attributes={"tenant": "billing@example.com"})])
    assert (await ask(runtime, where=["attributes.tenant=billing@example.com"])).seen_between == (1, 3)


async def test_a_value_whose_first_units_were_in_doubt_has_no_exact_count(make_runtime, tmp_path):
    runtime = await make_runtime(CONFIG)
    tenant = {"tenant": "oliver-wyman"}
    await load(runtime, tmp_path, (record(n, user_id=f"u{n}", attributes=tenant) for n in range(5)))
    page = await ask(runtime, where=["attributes.tenant=oliver-wyman"])
    assert (page.kept, page.seen, page.seen_between) == (5, None, (3, 5))


async def test_nor_has_an_identifier_that_its_first_traces_mention(make_runtime, tmp_path):
    runtime, where = await make_runtime(CONFIG), ["attributes.tenant=globex"]
    await load(runtime, tmp_path, [record(9, attributes={"tenant": "initech"})])
    assert (await ask(runtime, where=["attributes.tenant=initech"])).seen == 1
    said = (record(n, input=f"Is globex open at {n}?", attributes={"tenant": "globex"}) for n in range(5))
    await load(runtime, tmp_path, said)
    page = await ask(runtime, where=where)
    assert (page.kept, page.seen, page.seen_between) == (5, None, (3, 5))


async def test_nor_has_a_label_that_was_in_doubt(make_runtime, tmp_path):
    runtime = await make_runtime(
        "graders: {desk: {type: category, of: attributes.desk}}\nmonitors: {support: {graders: [desk]}}"
    )
    await load(runtime, tmp_path, (record(n, attributes={"desk": "late delivery"}) for n in range(5)))
    page = await ask(runtime, label="late delivery")
    assert (page.kept, page.seen, page.seen_between) == (3, None, (3, 5))
    assert (await ask(runtime, label="(content)")).seen == 2


async def test_the_first_traces_are_listed_though_no_judge_sampled_them(
    make_runtime, model_server, tmp_path, monkeypatch
):
    monkeypatch.setenv("ANTHROPIC_API_KEY", "dummy")
    runtime = await make_runtime(
        f"""
judge: {{base_url: "{model_server.url}"}}
graders: {{helpful: {{type: judge, rubric: It helps.}}}}
monitors: {{support: {{graders: [helpful], sampling: {{rate: 0}}}}}}
"""
    )
    await load(runtime, tmp_path, map(record, range(8)))
    page = await ask(runtime)
    assert (page.rows, page.seen) == ([], 8)
    assert [unit.unit_id for unit in page.without_verdict] == ["t4", "t3", "t2", "t1", "t0"]
    assert [unit.input for unit in (await ask(runtime, since=at(120))).without_verdict] == [
        "Where is parcel 4?"
    ]
    assert (await ask(runtime, verdict="fail")).without_verdict == []


async def test_a_topic_is_found_by_its_name_or_by_a_request_like_it(make_runtime, tmp_path, monkeypatch):
    monkeypatch.setattr(matches, "STRETCH", 8)
    monkeypatch.setattr(verdicts, "QUICK_COUNT", 16)
    runtime = await make_runtime(CONFIG.replace("segment_by", "topics: true, segment_by"))
    texts = ["I forgot my password and cannot log in", "Where is my parcel, it is late"] * 30
    await load(runtime, tmp_path, (record(n, input=text) for n, text in enumerate(texts)))
    learned = (await topics(runtime, "support")).topics
    [name] = [one.name for one in learned if "password" in one.examples[0].request]
    for topic in name, "forgot password":
        page = await ask(runtime, monitor="support", topic=topic, grader="polite", verdict="pass")
        assert {row.trace_id for row in page.rows} == {f"t{n}" for n in range(2, 60, 4)}
        assert (page.kept, page.seen) == (15, None)

    whole = (await ask(runtime, topic=name)).rows
    assert len(whole) == len((await exported(runtime, "jsonl", topic=name)).splitlines()) == 60
    for size in 3, 50:  # a page ends when it is full, or when it has read enough
        page = await list_verdicts(runtime, VerdictQuery(topic=name), size)
        assert (len(page.rows), page.kept, page.kept_is_exact) == (min(size, 8), 4, False)
        rows = page.rows
        while page.next:
            page = await list_verdicts(runtime, VerdictQuery(topic=name), size, page.next)
            rows += page.rows
        assert rows == whole


async def test_erasure_and_expiry_reach_the_index(runtime, cli):
    assert (await ask(runtime, search="退款")).kept == 3
    cli("erase", "--trace", "t20")
    assert (await ask(runtime, search="退款")).kept == 2
    assert await runtime.db.fetchval("SELECT count(*) FROM unit_terms") == 59
    await expire_rows(runtime.db, runtime.config.retention.model_copy(update={"samples": 60}))
    assert await runtime.db.fetchval("SELECT count(*) FROM unit_terms") == 0


async def test_the_chore_waits_a_little_for_a_judge_and_a_search_does_not(runtime):
    await runtime.db.execute(
        """INSERT INTO jobs (unit_id, grader_version, account, time, postings, queued_at)
           VALUES ('t20', 'v', 'support', now(), '[]', now() + interval '1 hour'),
                  ('t40', 'v', 'support', now(), '[]', now() - interval '1 minute')"""
    )
    await keep_index_fresh(runtime)
    assert [row["unit_id"] for row in await runtime.db.fetch("SELECT unit_id FROM unindexed")] == ["t20"]
    assert (await ask(runtime, search="退款")).kept == 3


async def test_the_three_formats_hold_the_same_rows(runtime, tmp_path, monkeypatch):
    monkeypatch.setattr(matches, "STRETCH", 25)
    await load(runtime, tmp_path, [record(99, trace_id="=a/b", input="=1+1", output='\t@x\n"y"')])
    lines = [json.loads(line) for line in (await exported(runtime, "jsonl")).splitlines()]
    sheet = list(csv.DictReader(io.StringIO((await exported(runtime, "csv")).decode("utf-8-sig"))))
    file = parquet.ParquetFile(io.BytesIO(await exported(runtime, "parquet")))
    table = file.read().to_pylist()
    assert (len(lines), file.num_row_groups) == (122, 5)
    assert [row["input"] for row in table] == [row["input"] for row in lines]
    assert [row["input"] for row in sheet[2:]] == [row["input"] for row in lines[2:]]
    assert [sheet[0][key] for key in ("trace_id", "input", "output")] == ["'=a/b", "'=1+1", '\'\t@x\n"y"']
    assert lines[0]["trace_url"] == f"https://traces.example/t/%3Da%2Fb?from={(START + 2970 - 3600) * 1000}"
    assert parquet.read_table(io.BytesIO(await exported(runtime, "parquet", search="nowhere"))).num_rows == 0


async def test_weights_estimate_the_traffic_through_sampling_and_keeping(
    make_runtime, model_server, tmp_path, monkeypatch
):
    monkeypatch.setenv("ANTHROPIC_API_KEY", "dummy")
    runtime = await make_runtime(
        f"""
judge: {{base_url: "{model_server.url}"}}
graders:
  polite: {{type: contains, text: WRONG, negate: true}}
  helpful: {{type: judge, rubric: It helps.}}
monitors:
  support:
    graders: [polite, helpful]
    keep_per_minute: 30
    sampling: {{rate: 0.02, boost: [{{when: {{failed: polite}}, rate: 0.2}}]}}
""",
    )
    chance = random.Random(1)
    outputs = ["WRONG" if chance.random() < 0.1 else "Fine" for _ in range(4000)]
    records = (record(n, time=at(n / 10), input="Hello", output=text) for n, text in enumerate(outputs))
    await load(runtime, tmp_path, records)
    for grader, tolerance in ("polite", 0.15), ("helpful", 0.25):
        rows = [json.loads(line) for line in (await exported(runtime, "jsonl", grader=grader)).splitlines()]
        wrong = [row for row in rows if row["output"] == "WRONG"]
        assert len(wrong) / len(rows) > 0.3  # against a tenth of the traffic
        assert sum(row["weight"] for row in rows) == pytest.approx(4000, rel=tolerance)
        assert sum(row["weight"] for row in wrong) == pytest.approx(outputs.count("WRONG"), rel=tolerance)


async def test_the_command_lists_labels_and_saves(runtime, cli):
    failures = ("verdicts", "--grader", "polite", "--verdict", "fail", "--where", "attributes.tenant=x")
    assert "Matching units seen: 5. Kept: 5." in cli(*failures).stdout
    assert json.loads(cli(*failures, "--label-as", "pass", "--json").stdout) == {"labelled": 5, "rejected": 0}
    assert json.loads(cli(*failures, "--add-to", "picked", "--json").stdout) == {"added": 5}
    assert json.loads(cli(*failures, "--format", "jsonl", "--limit", "1").stdout)["trace_id"] == "t48"


@pytest.mark.parametrize("url", ["javascript:{trace_id}", "https://{trace_id}/", "https://a/{trace_id}{id}"])
def test_a_trace_url_must_be_a_web_address_with_known_places(url):
    with pytest.raises(ValueError, match="trace_url"):
        ConsoleConfig(trace_url=url)
