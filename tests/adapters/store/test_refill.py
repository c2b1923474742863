import asyncio

from tests.support.waiting import eventually_async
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


async def test_nor_can_one_that_shares_its_progress_in_the_same_moment(db):
    await save_topic(db, KnownTopic("rekey", "old", 1, 1))
    await set_first_refill_point(db, "spans:0", SourceProgress(1000, 5))
    await share(db, 2000, 50, "old")
    waiting = "SELECT count(*) FROM pg_stat_activity WHERE datname = current_database() AND wait_event_type = 'Lock'"
    async with db.transaction() as tx:
        await go_back(tx, ["spans:0"], within=60)
        sharing = asyncio.create_task(share(db, 2001, 51, "old"))
        await eventually_async(lambda: db.fetchval(waiting))
        await save_topic(tx, KnownTopic("rekey", "new", 1, 1))
    await sharing
    assert await source_progress(db, "spans:0") == SourceProgress(1000, 5)


async def test_the_stored_offset_is_the_one_that_goes_with_the_stored_time(db):
    for time, offset in (2000, 50), (2000, 10), (1500, 30):  # a new owner reads some again
        await share(db, time, offset, "id")
    assert await source_progress(db, "spans:0") == SourceProgress(2000, 50)


async def test_a_topic_that_only_other_replicas_read_holds_the_clock_with_all_its_partitions(db):
    await save_topic(db, KnownTopic("added", "id", 2, 2))
    await share_progress(
        db, {"added:0": SourceProgress(1990, 1)}, ["added:0", "added:1"], [], ("rekey", "id")
    )
    assert (await share(db, 2000, 50, "id")).slowest == "added:1"


async def test_it_does_so_for_a_minute_or_as_far_as_the_caller_looks_back(db):
    await save_topic(db, KnownTopic("added", "id", 1, 1))
    await share_progress(db, {"added:0": SourceProgress(1990, 1)}, ["added:0"], [], ("rekey", "id"))
    await db.execute("UPDATE watermarks SET updated_at = now() - interval '10 minutes'")
    own = {"spans:0": SourceProgress(2000, 50)}
    assert (await share_progress(db, own, ["spans:0"], [], ("rekey", "id"), look_back=900)).time == 1990
    assert (await share(db, 2000, 50, "id")).time == 2000
