import random
from statistics import mode

import pytest

from tests.support.requests import USUAL, ask
from tracegrade.core.meaning.notices import add_surges
from tracegrade.core.meaning.novelty import find_surges
from tracegrade.core.meaning.requests import Request


def noticed(subject_at, user_at, length=2400, ask=ask):
    """For each notice: the place at which it fired, and its members' usual subject."""
    rng, requests = random.Random(5), []
    for n in range(length):
        subject = subject_at(n, rng) or rng.choice(USUAL)
        requests.append(
            Request(
                monitor="m",
                unit_id=f"{subject}/{n}",
                trace_id=str(n),
                time=n * 10.0,
                user_key=user_at(n, subject),
                session_key=None,
                text=ask(subject, rng),
                weight=1,
                draw=rng.random(),
                passed={},
            )
        )
    notices = []
    add_surges(notices, find_surges([], requests, 0, None))
    return [(one.fired / 10, mode(member.unit_id.split("/")[0] for member in one.members)) for one in notices]


def everyone(n, subject):
    return f"user-{n}"


def nobody(n, subject):
    return None


@pytest.mark.parametrize("user_at", [everyone, nobody])
def test_each_new_subject_is_noticed_once(user_at):
    def subject_at(n, rng):
        draw = rng.random()
        return "recipes" if n > 1200 and draw < 0.15 else "planets" if n > 1800 and draw > 0.85 else None

    (first, recipes), (second, planets) = noticed(subject_at, user_at)
    assert (recipes, planets) == ("recipes", "planets")
    assert 1200 < first < 1800
    assert 1800 < second < 2400


def test_one_user_is_never_a_topic_however_long_they_go_on():
    def user_at(n, subject):
        return "keen" if subject == "recipes" else f"user-{n}"

    assert not noticed(lambda n, rng: n > 900 and rng.random() < 0.5 and "recipes", user_at, 4000)


def test_nor_is_a_burst_that_names_nobody():
    assert not noticed(lambda n, rng: 1500 < n <= 1540 and "recipes", nobody)


def test_nor_is_an_hour_of_one_person_who_names_nobody():
    assert not noticed(lambda n, rng: 2500 < n <= 2850 and n % 3 == 0 and "recipes", nobody, 3200)


def test_nor_is_a_script_that_asks_the_same_all_day():
    def polling(subject, rng):
        return f"health check {rng.random()}" if subject == "script" else ask(subject, rng)

    assert not noticed(lambda n, rng: n > 1200 and n % 5 == 0 and "script", nobody, ask=polling)


def test_nor_is_a_known_subject_that_doubles():
    assert not noticed(lambda n, rng: n > 1500 and rng.random() < 0.35 and "refund", everyone)
