"""Pages for spans, sessions, feedback, and the rarer kinds of incident."""

import html
import re
from datetime import UTC, datetime

from tests.features.monitoring.support import NOW, ingest_rows, judged_config, post, traffic
from tests.support.service import Service
from tests.support.spans import agent_spans, request
from tracegrade.adapters.store.incidents import Incident, save_incidents
from tracegrade.features.intake.ingest import ingest
from tracegrade.features.intake.replay import refuse
from tracegrade.features.monitoring.feedback import accept_feedback
from tracegrade.features.rubrics.shadow import shadow_reports


def crawl(service):
    """Every page that links lead to, but for other windows and filters. All must answer."""
    pages, waiting = {}, ["/"]
    while waiting:
        if (path := waiting.pop()) not in pages:
            status, pages[path] = service.get(path)
            assert status == 200, path
            links = map(html.unescape, re.findall(r'<a [^>]*href="(/[^"]*)"', pages[path]))
            waiting += (link for link in links if not re.search("window=|state=|skipped=|openapi", link))
    return pages


async def test_every_link_answers_at_every_scope(
    make_runtime, model_server, database_url, tmp_path, monkeypatch
):
    monkeypatch.setenv("ANTHROPIC_API_KEY", "dummy")
    keys = "graders: [good], sampling: {rate: 1}, harvest: {dataset: found}"
    config = f"""
judge: {{base_url: "{model_server.url}"}}
graders:
  good: {{type: judge, rubric: The answer is right.}}
  polite: {{type: contains, text: rude, negate: true}}
  size: {{type: measure, of: output, measure: length}}
monitors:
  support: {{graders: [polite, size], feedback: true}}
  steps: {{scope: span, {keys}}}
  chats: {{scope: session, {keys}}}
"""
    runtime = await make_runtime(config)
    await post(runtime, range(NOW - 230, NOW - 30), {"pass": 20})
    await post(runtime, range(NOW - 30, NOW - 10), {"pass": 10, "unknown": 10})
    (tmp_path / "spans.pb").write_bytes(request(agent_spans("t", "WRONG step")))
    await ingest(runtime, [tmp_path / "spans.pb"], refuse, own_time=False)
    await accept_feedback(runtime, b'{"trace_id": "one", "score": 0}')
    turns = [
        {"trace_id": "one", "session_id": "s", "input": "Say it back", "output": "Say it back"},
        {"trace_id": "two", "session_id": "s", "input": "And now?", "output": "WRONG turn"},
    ]
    await ingest_rows(runtime, tmp_path, turns, own_time=False)
    now, series = datetime.now(UTC), {"monitor": "steps", "grader": "good", "grader_version": "v"}
    examples = [row["trace_id"] for row in await runtime.db.fetch("SELECT trace_id FROM samples")]
    drifted = Incident(id="j", kind="judge_drift", started_at=now, fired_at=now, trace_ids=examples, **series)
    await save_incidents(runtime.db, [drifted])

    with Service(config, database_url, args=["--role", "api"]) as service:
        pages = crawl(service)
        traces = [text for path, text in pages.items() if path.startswith("/traces")]
        session = next(text for path, text in pages.items() if path.startswith("/traces?id=session"))
        assert all(words in session for words in ("Say it back", "WRONG turn", "The judge's prompt"))
        assert any("WRONG step" in text and "The judge's prompt" in text for text in traces)
        assert any("Traces with no verdict" in text for text in pages.values())
        assert "WRONG step" in pages["/incidents/j"]
        assert "/ feedback" in pages["/"]
        one = service.get("/traces/one")[1]
        assert one.count(">Say it back<") == 2  # an echo is still an answer
        assert re.search(r"<b>size</b>\s+11\s", one)  # a measurement neither passes nor takes a label
        assert "Note on polite" in one and "Note on size" not in one


async def test_a_shadow_report_can_keep_to_the_latest_verdicts(
    make_runtime, model_server, tmp_path, monkeypatch
):
    monkeypatch.setenv("ANTHROPIC_API_KEY", "dummy")
    config = judged_config(model_server, "sampling: {rate: 1}, shadow: {kinder: good}")
    runtime = await make_runtime(
        config.replace("graders:\n", "graders:\n  kinder: {type: judge, rubric: Kind.}\n")
    )
    await ingest_rows(runtime, tmp_path, traffic(NOW - 5, [0.05]))
    for latest, compared in (4, 4), (10, 10), (11, 10):
        [report] = (await shadow_reports(runtime.db, runtime.config, runtime.graders, latest=latest)).reports
        assert (report.compared, report.since is None) == (compared, compared == 10)
