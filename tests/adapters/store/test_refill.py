from tracegrade.adapters.store.refill import go_back, move_refill_points, set_first_refill_point
from tracegrade.adapters.store.sources import (
    KnownTopic,
    SourceProgress,
    save_topic,
    share_progress,
    source_progress,
    start_offset,
)


async def share(db, time, offset, rekey_id):
    own = {"spans:0": SourceProgress(time, offset)}
    return await share_progress(db, own, ["spans:0"], [], ("rekey", rekey_id))


async def test_a_rekeyer_that_still_writes_to_the_old_topic_cannot_undo_the_refill(db):
    await save_topic(db, KnownTopic("rekey", "old", 1, 1))
    await set_first_refill_point(db, "spans:0", SourceProgress(1000, 5))
    await share(db, 2000, 50, "old")
    assert not await move_refill_points(db, {"spans:0": SourceProgress(2000, 50)}, {"rekey:0": 9})

    await go_back(db, ["spans:0"], within=60)
    await save_topic(db, KnownTopic("rekey", "new", 1, 1))
    await share(db, 2001, 51, "old")
    assert await source_progress(db, "spans:0") == SourceProgress(1000, 5)
    assert await start_offset(db, "spans:0") == 5
    assert (await share(db, 1001, 6, "new")).time == 1001
