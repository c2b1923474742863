"""Mistakes, edits, search and wording, in Chromium."""

import re

import pytest
from playwright.sync_api import expect

from tests.support.waiting import eventually
from tests.web.test_pages import HOSTILE_TRACE, PAGES, cases, press
from tests.web.world import ADMIN, HOSTILE, ask
from tracegrade.web.console.filters import prose

LONG_ID = "case-with-a-long-id-that-differs-only-at-its-end-{}"


def edit_page(page, world, dataset):
    case = {"id": "a", "input": "Capital of Peru?", "expected": "Cusco", "enabled": False}
    world.api(f"/api/datasets/{dataset}/import", [case])
    page.goto(f"/cases?dataset={dataset}&id=a")


def test_a_mistake_shows_the_form_again_with_its_text(page):
    page.goto("/datasets/golden")
    page.get_by_text("Start a run").click()
    page.get_by_label("Application version").fill('my "new" one')
    page.get_by_label("A target").select_option("slow")
    page.get_by_label("A model", exact=True).fill("also-a-model")
    page.get_by_label("system prompt").fill(f"\n{HOSTILE}")
    page.get_by_label("grounded").check()
    for _ in range(2):  # the second time, the address is no longer the page's
        with page.expect_navigation() as answer:
            press(page, "Run 5 cases")
        assert answer.value.status == 400
        expect(page.locator("form [role=alert]")).to_be_visible()
        expect(page.get_by_label("Application version")).to_have_value('my "new" one')
        expect(page.get_by_label("A target")).to_have_value("slow")
        expect(page.locator("[name=prompt]")).to_have_value(f"\n{HOSTILE}")
        assert [box.input_value() for box in page.locator("[name=graders]:checked").all()] == ["grounded"]
    page.locator("[name=prompt]").fill("")
    page.get_by_label("A model", exact=True).fill("")
    page.get_by_label("grounded").uncheck()
    press(page, "Run 5 cases")
    expect(page.get_by_role("alert")).to_contain_text("graders")
    expect(page.get_by_role("alert")).not_to_contain_text(re.compile("--|`"))

    page.goto(HOSTILE_TRACE)  # of several like forms, the one that was sent
    page.get_by_label("Note on grounded").fill("x" * 10_001)
    page.locator("form", has=page.get_by_label("Note on grounded")).get_by_text("Label fail").click()
    expect(
        page.locator("form", has=page.get_by_role("alert")).get_by_label("Note on grounded")
    ).to_have_value("x" * 10_001)
    page.goto("/runs")
    page.get_by_role("searchbox", name="Search by").fill("y" * 501)
    press(page, "Search")
    expect(page.locator("form [role=alert]")).to_contain_text("500 characters")


def test_approving_keeps_the_typed_answer_and_an_empty_box_removes_it(page, world):
    edit_page(page, world, "approved")
    page.locator("[name=expected]").fill("Lima")
    press(page, "Approve")
    expect(page.get_by_role("status")).to_contain_text("Your edits are saved")
    assert cases(world, "approved")["a"].items() >= {"expected": "Lima", "enabled": True}.items()
    page.locator("[name=expected]").fill(" ")
    press(page, "Save")
    expect(page.get_by_role("status")).to_contain_text("Saved")
    assert "expected" not in cases(world, "approved")["a"]

    page.goto("/datasets/approved")
    page.get_by_role("link", name="Version 1").click()
    page.get_by_role("link", name="Capital of Peru?").click()
    expect(page.locator(".expected")).to_contain_text("Cusco")
    expect(page.get_by_role("button", name="Save")).to_have_count(0)


def test_a_conflict_shows_the_other_edit_and_overwrites_nothing_unseen(page, world):
    edit_page(page, world, "contested")
    page.locator("[name=expected]").fill("Mine")
    world.api(
        "/api/datasets/contested/import", [{"id": "a", "input": "Their question", "expected": "Theirs"}]
    )
    press(page, "Save")
    expect(page.get_by_role("alert")).to_contain_text("expected is now Theirs")
    expect(page.locator("[name=expected]")).to_have_value("Mine")
    expect(page.locator("[name=input]")).to_have_value("Their question")
    page.go_back()
    with page.expect_navigation():
        press(page, "Save")
    assert cases(world, "contested")["a"]["expected"] == "Theirs"


def test_one_case_is_found_among_2000_in_a_dataset_a_run_and_a_comparison(page, world):
    many = [{"id": LONG_ID.format(n), "input": f"Question {n}", "category": f"c{n % 2}"} for n in range(2000)]
    many[1850]["input"] = 'Где "ПОСЫЛКА" 100%?'
    world.api("/api/datasets/many/import", many)
    for version, answer in ("m1", "fine"), ("m2", "sorry"):
        outputs = [{"id": case["id"], "output": answer} for case in many]
        outputs[7]["output"] += " zebra"
        world.api(
            "/api/runs",
            {"dataset": "many", "version": version, "graders": ["no-apology"], "outputs": outputs},
        )
    eventually(lambda: all(world.api(f"/api/runs/{name}")["status"] == "completed" for name in ("m1", "m2")))

    for path in "/datasets/many", "/runs/m2", "/compare?before=m1&after=m2":
        page.goto(path)
        page.locator("[name=search]").fill('100% "посылка"')
        page.get_by_label("Only this category").select_option("c0")
        press(page, "Search")
        expect(page.locator("main .id")).to_have_text([LONG_ID.format(1850)])
        assert "category=c0" in page.url
        page.get_by_label("Only this category").select_option("c1")
        press(page, "Search")
        expect(page.locator(".empty")).to_contain_text("match")
    assert [one["case_id"] for one in world.api("/api/runs/m2/cases?search=Zebra")] == [LONG_ID.format(7)]
    assert [one["id"] for one in world.api("/api/datasets/many/cases?search=end-1999")] == [
        LONG_ID.format(1999)
    ]
    assert world.api("/api/datasets/many/cases?search=input") == []  # a key is not the case's text
    assert [run["version"] for run in world.api("/api/runs?search=MANY+m1&status=completed")] == ["m1"]
    assert [dataset["name"] for dataset in world.api("/api/datasets?search=man")] == ["many"]


def test_a_refresh_leaves_the_focus_on_cancel(page, world):
    world.api("/api/runs", {"dataset": "golden", "version": "s", "graders": ["no-apology"], "target": "slow"})
    page.goto("/runs/s")
    page.get_by_role("button", name="Cancel run").focus()
    page.evaluate("document.querySelector('h1').append('stale')")
    expect(page.locator("h1")).not_to_contain_text("stale")
    expect(page.get_by_role("button", name="Cancel run")).to_be_focused()
    page.keyboard.press("Enter")
    expect(page.locator(".badge")).to_contain_text("cancelled")


def test_two_peoples_notes_are_shown_and_their_difference_is_settled(page, world):
    unit_id = world.api("/api/verdicts?grader=no-apology&verdict=pass")["rows"][0]["unit_id"]
    sample = {"unit_id": unit_id, "grader": "no-apology"}
    world.api("/api/labels", sample | {"label": "fail", "by": "Ana", "note": HOSTILE})
    page.goto(f"/traces?id={unit_id}")
    verdict = page.locator(".verdict", has_text="no-apology")
    for note in "It names the day.", "":  # labelling again keeps the note
        verdict.get_by_label("Note on").fill(note)
        with page.expect_navigation():
            verdict.get_by_role("button", name="Label pass").click()
    expect(verdict.locator(".label .text")).to_have_text(["It names the day.", HOSTILE])
    page.goto("/calibration/no-apology")
    page.get_by_label("People differ").fill("The day is right.")
    press(page, "Settle as pass")
    expect(page.get_by_role("status")).to_have_text("Settled as pass.")
    expect(page.get_by_label("People differ")).to_have_count(0)
    labels = world.api(f"/api/labels?grader=no-apology&unit_id={unit_id}")
    assert [label["note"] for label in labels] == ["The day is right.", "It names the day.", HOSTILE]


def test_a_closing_code_is_put_in_words():
    assert (
        prose("the trace is incomplete: too_old")
        == "the trace is incomplete: cut off for being open too long"
    )


def test_at_390_px_nothing_is_cut_off_and_a_verdict_comes_first(page):
    page.set_viewport_size({"width": 390, "height": 800})
    cut_off = """() => [...document.querySelectorAll("nav, .scroll, td, h1, h3, dd")]
        .filter((box) => box.scrollWidth > box.clientWidth + 1).map((box) => box.outerHTML.slice(0, 99))"""
    for path in PAGES:
        page.goto(path)
        assert page.evaluate(cut_off) == [], path
        assert not re.search(r"`|\d\.\d{7}|too_old", page.locator("main").inner_text()), path
    page.goto(HOSTILE_TRACE)
    assert page.locator(".verdict").first.bounding_box()["y"] < 800


@pytest.mark.parametrize(
    ("path", "status", "says", "does_not_say"),
    [
        ("/incidents?monitor=suport", 404, "There is no monitor", "No alert has fired"),
        ("/incidents?grader=gronded", 404, "There is no grader", "tracegrade rubric"),
        ("/review/stricter", 200, "is a shadow", "Draw samples"),
        ("/calibration/stricter", 200, "Calibration", 'href="/review/stricter"'),
        ("/traces/elsewhere", 200, "it asks for <code>service: shop</code>", "`"),
    ],
)
def test_pages_say_what_applies(world, path, status, says, does_not_say):
    answer = ask(world, path, Authorization=f"Bearer {ADMIN}")
    assert (answer.status, says in answer.text, does_not_say in answer.text) == (status, True, False)
