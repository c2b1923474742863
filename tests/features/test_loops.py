import asyncpg
import pytest
from aiokafka.errors import NotEnoughReplicasError

from tracegrade.core.errors import BadInput, Unavailable
from tracegrade.features.loops import Blocked, Pulses


class Clock:
    now = 0.0

    def __call__(self):
        return self.now


def causes(pulses):
    return {each.loop: each.cause for each in pulses.standstills()}


@pytest.mark.parametrize(
    ("error", "cause"),
    [
        (asyncpg.ReadOnlySQLTransactionError("secret"), "database"),
        (asyncpg.DataError("secret"), "database"),
        (ConnectionRefusedError("secret"), "database"),
        (ExceptionGroup("secret", [NotEnoughReplicasError("secret")]), "kafka"),
        (TimeoutError("secret"), "hung"),
        (BadInput("a key is wrong"), "configuration"),
        (Unavailable("the sink is down"), "dependency"),
        (Blocked("mapping", "nothing fits"), "mapping"),
        (KeyError("secret"), "error"),
    ],
)
def test_a_loop_that_keeps_failing_stands_still_until_it_progresses(error, cause):
    pulses = Pulses(clock := Clock())
    for clock.now, expected in ((0, {}), (9, {}), (11, {"work": cause})):
        pulses.beat("work")
        pulses.blocked("work", error)
        assert causes(pulses) == expected
    assert "secret" not in pulses.standstills()[0].detail
    assert pulses.stalled() == []
    pulses.progressed("work")
    assert causes(pulses) == {}


def test_a_silent_loop_is_unready_first_and_unhealthy_later():
    pulses = Pulses(clock := Clock())
    pulses.beat("consumer")
    pulses.expect("chore", 200)
    clock.now = 151
    assert (causes(pulses), pulses.stalled()) == ({"consumer": "hung"}, [])
    clock.now = 301
    assert (causes(pulses), pulses.stalled()) == ({"consumer": "hung", "chore": "hung"}, ["consumer"])
    pulses.progressed("chore")
    pulses.forget("consumer")
    assert (causes(pulses), pulses.stalled()) == ({}, [])
