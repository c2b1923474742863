import asyncio
from collections import Counter
from time import monotonic

from tracegrade.adapters.llm.limiter import Limiter


async def queue_up(limiter, share, count, granted):
    async def wait():
        await limiter.acquire(share)
        granted.append(share)

    tasks = [asyncio.create_task(wait()) for _ in range(count)]
    await asyncio.sleep(0)
    return tasks


async def round_trip(limiter, granted):
    """Every call in flight succeeds."""
    finished, granted[:] = granted[:], []
    for share in finished:
        limiter.speed_up()
        limiter.release(share)
    await asyncio.sleep(0)


async def test_a_backlog_does_not_starve_another_share():
    limiter, granted = Limiter(10), []
    await queue_up(limiter, "busy", 500, granted)
    await queue_up(limiter, "quiet", 20, granted)
    await round_trip(limiter, granted)
    assert Counter(granted) == {"busy": 5, "quiet": 5}


async def test_it_passes_a_thousand_in_two_round_trips_and_backs_off_once_for_a_burst():
    limiter, granted = Limiter(2048), []
    await queue_up(limiter, "a", 5000, granted)
    await round_trip(limiter, granted)
    await round_trip(limiter, granted)
    assert len(granted) == 1024
    sent_at = monotonic()
    for _ in range(100):
        limiter.slow_down(sent_at)
    assert limiter.limit == 716
    await round_trip(limiter, granted)
    assert 716 < limiter.limit < 1024


async def test_it_does_not_grow_while_idle():
    limiter = Limiter(2048)
    before = limiter.limit
    limiter.speed_up()
    assert limiter.limit == before


async def test_cancelled_waiters_leak_no_slot():
    limiter, granted = Limiter(1), []
    _, waiting, just_granted, _ = await queue_up(limiter, "a", 4, granted)
    waiting.cancel()
    limiter.release("a")
    just_granted.cancel()
    await asyncio.sleep(0.01)
    assert granted == ["a", "a"]
