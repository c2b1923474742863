from tracegrade.adapters.store import retention
from tracegrade.features.monitoring.feedback import accept_feedback
from tracegrade.features.privacy.erasure import expire_content

CONFIG = """
retention: {ledger: 1d, samples: 7d}
graders: {polite: {type: contains, text: sorry, negate: true}}
monitors: {turns: {graders: [polite]}}
"""


async def ids(db, table):
    return {row[0] for row in await db.fetch(f"SELECT * FROM {table}")}


async def test_each_table_keeps_its_rows_for_its_own_time(make_runtime, feed, monkeypatch):
    monkeypatch.setattr(retention, "BATCH_ROWS", 2)
    runtime = await make_runtime(CONFIG)
    db = runtime.db
    await feed(runtime, *({"trace_id": days, "output": "sorry"} for days in (0, 2, 8, 9, 10, 11)))
    await accept_feedback(
        runtime, b'[{"trace_id": 2, "score": 0}, {"trace_id": 3, "score": 0}, {"trace_id": 8, "score": 0}]'
    )
    await db.execute(
        """UPDATE samples SET time = now() - trace_id::int * interval '1 day';
           UPDATE feedback SET received_at = now() - trace_id::int * interval '1 day';
           INSERT INTO dead_letters SELECT trace_id, 'bad', time FROM samples;
           INSERT INTO gaps SELECT trace_id, 'cut short', time FROM samples;
           INSERT INTO session_turns (trace_id, monitor, session_key, time, probability,
                                      draw, policy_version, segment, incomplete, unit_id)
           SELECT trace_id, 'm', 's', extract(epoch FROM time), 1, 0, '', '', false, trace_id FROM samples;
           INSERT INTO reference_set VALUES ('11', 'judged', 'v', 'pass')"""
    )
    await expire_content(runtime)
    assert await ids(db, "gaps") == {"0"}
    assert await ids(db, "dead_letters") == {"0", "2"}
    assert (
        await ids(db, "samples")
        == await ids(db, "verdicts")
        == await ids(db, "session_turns")
        == {"0", "2", "11"}
    )
    assert await ids(db, "feedback") == {"2"}
