"""Edits of one case that arrive together."""

import html
import re
from concurrent.futures import ThreadPoolExecutor

from tests.web.world import ADMIN, ask


def test_of_simultaneous_edits_from_one_revision_only_one_is_saved(world):
    world.api("/api/datasets/contested/import", [{"id": "one", "input": "Hello"}])
    address, admin = "/cases?dataset=contested&id=one", {"Authorization": f"Bearer {ADMIN}"}
    revision = re.search(r'name="revision" value="([^"]*)"', ask(world, address, **admin).text)[1]
    form = {"revision": html.unescape(revision), "input": "Hello"}
    form |= {"input_format": "text", "expected_format": "text"}

    def save(number):
        return ask(world, address, form | {"expected": f"answer {number}"}, **admin).status

    with ThreadPoolExecutor(6) as pool:
        statuses = list(pool.map(save, range(6)))
    assert sorted(statuses) == [303, *[400] * 5]
    assert f"answer {statuses.index(303)}" in ask(world, address, **admin).text
