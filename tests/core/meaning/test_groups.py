import random

import numpy as np
import pytest

from bench.meaning_data import PREAMBLE, PUBLIC, adjusted_rand_index, labelled_sample, subjects
from tests.support.requests import SUBJECTS, USUAL, ask
from tracegrade.core.meaning.alike import look_alikes
from tracegrade.core.meaning.groups import NO_TEXT, Grouping
from tracegrade.core.meaning.trend import trend

needs_public_data = pytest.mark.skipif(not PUBLIC.exists(), reason="the public data sets are not here")


def members(texts, background=()):
    return sorted(group.members for group in Grouping(texts, None, background).groups)


@pytest.mark.parametrize("frame", ["{}", PREAMBLE + "{}", "Customer of the Northwind shop says {} Be brief"])
def test_subjects_are_told_apart_and_named_whatever_surrounds_them(frame):
    rng = random.Random(1)
    texts = [frame.format(ask(subject, rng)) for subject in SUBJECTS for _ in range(30)]
    groups = sorted(Grouping(texts, None).groups, key=lambda group: group.members)
    assert [group.members for group in groups] == [list(range(at, at + 30)) for at in range(0, 180, 30)]
    for group, word in zip(groups, ["refund", "password", "parcel", "shoe", "recipe", "planet"], strict=True):
        assert word in group.name
        assert len({texts[index] for index in group.examples}) == 5
        assert set(group.examples) <= set(group.members)


@pytest.mark.parametrize("with_background", [True, False])
def test_a_subject_that_nearly_all_share_stays_one_group(with_background):
    rng = random.Random(2)
    texts = [ask("refund", rng) for _ in range(176)] + [ask(rng.choice(USUAL[1:]), rng) for _ in range(24)]
    background = [ask(rng.choice(USUAL), rng) for _ in range(300 * with_background)]
    refunds = members(texts, background)[0]
    assert refunds[:176] == list(range(176))
    assert len(refunds) < 180


@pytest.mark.parametrize("others", [0, 10, 100])
def test_a_few_templates_stay_apart_though_they_share_a_word_or_some_letters(others):
    templates = [
        *("Where is my order {}?", "The lamp in order {} arrived broken.", "I was charged twice for {}."),
        *("Can I change the delivery address of {}?", "My discount code did not apply to {}."),
        *("How do I send back the boots from {}?", "Please refund order {}, and write to me."),
    ]
    texts = [templates[n % 7].format(f"A-{n}") for n in range(700)]
    rng = random.Random(5)
    texts += [ask(rng.choice(["recipes", "planets"]), rng) for _ in range(others)]
    assert members(texts)[:7] == [list(range(first, 700, 7)) for first in range(7)]


def test_past_the_clustered_wordings_the_rest_join_their_groups():
    rng = random.Random(3)
    texts = [f"{ask(USUAL[n % 4], rng)} {''.join(rng.sample('bcdfghjklm', 4))}" for n in range(2400)]
    groups = members(texts)
    assert sorted(index for group in groups for index in group) == list(range(2400))
    assert len(groups) < 30
    assert sum(np.bincount(np.array(group) % 4).max() for group in groups) > 0.98 * 2400


def test_every_text_is_in_one_group_whatever_it_holds():
    rng = random.Random(4)
    odd = ["", " ", "12345", "\x00", "🙂", "é" * 5000, "退款", "ก", "a@b.c", "x " * 9000, "नमस्ते दुनिया"]
    for size in (0, 1, 2, 3, 40):
        texts = [rng.choice(odd) + rng.choice(odd) for _ in range(size)]
        assert sorted(index for group in members(texts) for index in group) == list(range(size))
    assert Grouping([""], None).groups[0].name == NO_TEXT


@needs_public_data
@pytest.mark.parametrize(
    ("name", "language", "least"),
    [("banking77", "en", 0.55), *(("xquad-questions", language, 0.25) for language in ("ru", "zh", "th"))],
)
def test_real_requests_group_by_subject_with_no_model(name, language, least):
    data, scores = subjects(name, language), []
    for seed in range(4):
        texts, labels = labelled_sample(data, 200, 10, seed)
        scores.append(adjusted_rand_index(labels, members(texts)))
    assert np.mean(scores) > least


def test_look_alikes_are_suggested_and_other_requests_are_not():
    texts = ["How do I reset my password?", "Where is my parcel?", "Please reset the password", "", ""]
    assert [[index for index, _ in found] for found in look_alikes(texts, None)] == [[0, 2]]


def test_a_trend_needs_more_than_chance():
    even, late = list(range(100)), [*range(0, 50, 5), *range(50, 100)]
    assert trend(even, [1] * 100, 0, 99)[1] == "steady"
    assert trend(late, [1] * 60, 0, 99)[1] == "rising"
    assert trend(late, [1] * 60, 0, 99, early_share=1 / 6)[1] == "steady"  # all traffic grew as much
    assert trend([99, 98], [50, 50], 0, 99) == ([0] * 11 + [100], "unknown")
