"""The main paths, in Chromium."""

import json
import re
from urllib.parse import urlencode

import pytest
from playwright.sync_api import expect

from tests.support.process import run
from tests.support.service import TRACEGRADE, Service
from tests.web.world import ANSWERS, APOLOGY, CHINESE, HOSTILE, HOSTILE_ID, READER, RUSSIAN, THAI

HOSTILE_TRACE = f"/traces?{urlencode({'id': HOSTILE_ID})}"
HOSTILE_CASE = f"/cases?{urlencode({'dataset': 'golden', 'id': HOSTILE_ID})}"
PAGES = [
    *(
        "/",
        "/monitors/support",
        "/incidents",
        "/alike?dataset=golden",
        "/changes",
        HOSTILE_TRACE,
        "/traces/elsewhere",
    ),
    *("/monitors/support/failures", "/monitors/support/topics"),
    *("/review", "/review/grounded", "/calibration/grounded", "/rubrics", "/rubrics/stricter"),
    *("/datasets", "/datasets/regressions", "/datasets/golden", HOSTILE_CASE),
    *("/runs", "/runs/v2", f"/runs/v2/case?{urlencode({'id': HOSTILE_ID})}"),
    *("/compare?before=v1&after=v2", "/gate?version=v2"),
]


def press(page, name):
    page.get_by_role("button", name=name).click()


def last_change(world, action):
    return next(change for change in world.api("/api/audit") if change["action"] == action)


def cases(world, dataset):
    return {case["id"]: case for case in world.api(f"/api/datasets/{dataset}/cases")}


def test_every_page_fits_a_phone_and_keeps_trace_text_as_text(page, world):
    page.set_viewport_size({"width": 360, "height": 740})
    page.emulate_media(color_scheme="dark")
    for path in (*PAGES, f"/incidents/{world.incident()['id']}"):
        assert page.goto(path).status == 200, path
        assert page.evaluate("document.documentElement.scrollWidth") <= 360, path
        assert page.locator("main :is(script, img, i:not(.legend i))").count() == 0, path
    page.goto(HOSTILE_TRACE)
    expect(page.locator(".turn").first).to_contain_text(HOSTILE)
    expect(page.locator(".answer")).to_contain_text(re.compile(r"␀ \[U\+202E\].*more characters", re.S))


def test_an_alert_leads_to_grouped_failures_a_dataset_and_a_new_baseline(page, world):
    page.goto("/")
    expect(page.locator(".series .tg-band")).to_have_count(2)
    page.get_by_role("link", name="Pass rate dropped").click()
    expect(page.locator(".tiles")).to_contain_text(f"{world.incident()['rate_after']:.1%}")
    expect(page.get_by_role("heading", name="Cause")).to_contain_text("model = bot-large")
    assert set(page.locator(".group h3").all_inner_texts()) == {*ANSWERS, HOSTILE}

    page.get_by_label("Dataset").fill("from-incident")
    press(page, "Add ticked traces")
    expect(page.get_by_role("status")).to_have_text("Added 5 cases to from-incident.")
    assert {THAI, CHINESE, RUSSIAN} < {case["input"] for case in cases(world, "from-incident").values()}
    page.get_by_label("Dataset").fill("from-incident")
    press(page, "Add ticked traces")
    expect(page.get_by_role("status")).to_contain_text("Added 0 cases")

    page.get_by_label("Why").fill("The old answers were made up.")
    press(page, "Accept the new baseline")
    expect(page.locator("main header").first).to_contain_text("resolved")
    assert last_change(world, "baseline.accept")["actor"] == "Мария"
    page.goto("/incidents?monitor=support&grader=no-apology")  # only the objective's is still open
    expect(page).to_have_url(f"/incidents/{world.incident('objective')['id']}")


def test_search_explains_graded_and_ungraded_traces(page):
    def search(trace_id):
        page.keyboard.press("/")
        page.keyboard.insert_text(trace_id)
        page.keyboard.press("Enter")

    page.goto("/")
    search(f" {HOSTILE_ID} ")
    judged = page.locator(".verdict", has_text="3 samples")
    expect(judged.locator("details .badge")).to_have_text(["✕ fail"] * 3)
    judged.get_by_text("The judge's prompt").click()
    expect(judged.locator(".turn").first).to_contain_text("The answer uses the documents.")
    search("elsewhere")
    expect(page.locator(".badge")).to_contain_text("filtered")
    search("absent")
    expect(page.get_by_role("alert")).to_contain_text("No record of the trace 'absent'")


def test_labelling_by_keyboard_hides_the_verdict_until_afterwards(page, world):
    page.goto("/review/grounded")
    page.get_by_label("Samples").fill("4")
    press(page, "Draw samples")
    expect(page.locator("h1")).to_contain_text("4 waiting")
    expect(page.get_by_role("button", name="Draw samples")).to_be_visible()
    skipped, first, second, _ = (item["unit_id"] for item in world.api("/api/review/grounded"))
    page.goto(f"/review/grounded?{urlencode({'labelled': skipped})}")  # the address alone reveals nothing
    assert not re.search("judge said|Every claim|ignores them", page.content())

    with page.expect_navigation():
        page.keyboard.press("s")
    expect(page.locator(".expected")).to_be_visible()
    page.keyboard.press("n")
    page.keyboard.type("pass? fail?")  # keys in a note are only text
    page.keyboard.press("Escape")
    with page.expect_navigation():
        page.keyboard.press("p")
    expect(page.get_by_role("status")).to_contain_text("you said ✓ pass and the judge said")
    with page.expect_navigation():
        page.keyboard.press("u")
    with page.expect_navigation():  # the P key of a Russian layout
        page.dispatch_event("body", "keydown", {"key": "з", "code": "KeyP"})

    labels = {
        one["unit_id"]: (one["verdict"], one["labelled_by"], one["note"]) for one in world.api("/api/labels")
    }
    assert labels == {first: ("fail", "Мария", "pass? fail?"), second: ("pass", "Мария", "")}
    page.get_by_role("link", name="Calibration report").click()
    expect(page.locator(".tiles")).to_contain_text("on 2 samples")


def test_a_shadow_rubric_shows_its_diff_and_flips(page, world):
    page.goto("/rubrics")
    page.get_by_role("link", name="stricter").click()
    expect(page.locator(".diff .added")).to_have_text("+ rubric: The answer names a date.")
    [report] = world.api("/api/rubrics/shadow")["reports"]
    expect(page.locator("tbody tr")).to_have_count(50)
    page.get_by_role("link", name="Next").click()
    expect(page.locator("tbody tr")).to_have_count(report["pass_to_fail"] - 50)


def test_cases_are_approved_disabled_and_edited(page, world):
    page.goto("/datasets/regressions?state=pending")
    press(page, "Tick all")
    press(page, "Approve ticked")
    expect(page.get_by_text("No cases here.")).to_be_visible()
    page.goto("/datasets/regressions")
    page.get_by_role("link", name=THAI).click()
    press(page, "Disable")
    expect(page.get_by_role("status")).to_have_text("Disabled 1 case.")
    page.locator("[name=expected]").fill("\nสองวัน\n两天")
    press(page, "Save")
    expect(page.get_by_role("status")).to_contain_text("Saved")
    [disabled] = [case for case in cases(world, "regressions").values() if not case["enabled"]]
    assert (disabled["input"], disabled["expected"]) == (THAI, "\nสองวัน\n两天")

    for path in page.url, HOSTILE_CASE:  # a leading line break, a JSON input and a null survive the form
        page.goto(path)
        press(page, "Save")
        expect(page.get_by_role("status")).to_have_text("Nothing was changed.")
    page.locator("[name=input]").fill("{")
    press(page, "Save")
    expect(page.get_by_role("alert")).to_contain_text("input is marked as JSON")
    expect(page.locator("[name=input]")).to_have_value("{")


def start_run(page, version):
    page.goto("/datasets/golden")
    page.get_by_text("Start a run").click()
    page.get_by_label("Application version").fill(version)
    page.get_by_label("grounded").check()


def test_a_run_is_watched_to_its_end_and_another_is_cancelled(page, world):
    start_run(page, "v3")
    lines = "\n".join(json.dumps({"id": id, "output": "Done."}) for id in cases(world, "golden"))
    page.set_input_files(
        "[name=outputs]", {"name": "a.jsonl", "mimeType": "text/plain", "buffer": lines.encode()}
    )
    press(page, "Run 5 cases")
    expect(page.locator(".tiles")).to_contain_text("100.0%")

    start_run(page, "v4")
    page.get_by_label("A target").select_option("slow")
    press(page, "Run 5 cases")
    expect(page.locator(".badge")).to_contain_text("running")
    press(page, "Cancel run")
    expect(page.locator(".badge")).to_contain_text("cancelled")
    assert last_change(world, "run.start")["actor"] == last_change(world, "run.cancel")["actor"] == "Мария"


def test_two_runs_side_by_side_then_the_gate_and_an_override(page, world):
    page.goto("/runs")
    for version, side in ("v1", "before"), ("v2", "after"):
        page.locator("tr", has=page.get_by_role("link", name=version)).locator(f"[name={side}]").check()
    press(page, "Compare A and B")
    expect(page.locator("article", has_text=THAI).locator(".answer .text")).to_have_text(
        [ANSWERS[THAI], APOLOGY]
    )

    page.get_by_role("link", name="See the gate").click()
    expect(page.locator("main header")).to_contain_text("✕ no")
    page.get_by_label("Why").fill("Fixes an outage.")
    press(page, "Record the override")
    expect(page.get_by_role("status")).to_have_text("v2 is now the active version.")
    expect(page.locator("main header")).to_contain_text("no, overridden")
    [release] = world.api("/api/releases")
    assert (release["actor"], release["gate"], release["override_reason"]) == (
        "Мария",
        "fail",
        "Fixes an outage.",
    )


def test_looking_at_the_gate_records_no_evidence(page, world):
    def offline_lanes():
        return [lane for lane in world.api("/api/lanes") if lane["lane"] in ("offline_quality", "regression")]

    before = offline_lanes()
    assert page.goto("/gate?version=v1").ok
    assert offline_lanes() == before


def test_login_leads_back_to_the_link_and_a_reader_is_offered_no_change(visitor, world):
    link = f"/incidents/{world.incident('objective')['id']}"
    visitor.goto(link)
    visitor.get_by_label("Your name").fill("สมชาย")
    for token in "wrong", READER:
        visitor.locator("[name=token]").fill(token)
        with visitor.expect_navigation():
            press(visitor, "Log in")
    expect(visitor).to_have_url(link)
    expect(visitor.locator("footer")).to_contain_text("สมชาย (read token)")
    assert visitor.evaluate("document.cookie") == ""
    for path in (link, *PAGES):
        html = visitor.request.get(path).text().partition("</main>")[0]
        assert not re.search(r'<form[^>]*method="post"((?!</form>).)*<button', html, re.S), path
    press(visitor, "Log out")
    expect(visitor).to_have_url("/login")
    visitor.goto("/")
    expect(visitor.locator("h1")).to_have_text("Log in")


@pytest.fixture
def fresh(database_url, tmp_path):
    """As `init` leaves it, with no token and no traffic."""
    run(*TRACEGRADE, "init", cwd=tmp_path)
    starter = (tmp_path / "tracegrade.yaml").read_text()
    starter += '\nconsole: {trace_url: "https://traces.example/{trace_id}"}'
    with Service(starter, database_url) as service:
        yield service


def test_a_new_installation_awaits_its_first_trace_and_is_closed_to_other_sites(visitor, fresh):
    for path in (
        "/monitors/all-traffic",
        "/incidents",
        "/review",
        "/rubrics/no-apology",
        "/datasets",
        "/runs",
        "/gate?version=1",
    ):
        assert fresh.get(path)[0] == 200, path
    visitor.goto(fresh.url)
    expect(visitor.get_by_role("status")).to_contain_text("No trace has arrived yet")
    url, body = re.search(r"curl (\S+).*-d '(.*)'", visitor.locator("pre").last.inner_text(), re.S).groups()
    [trace_id] = visitor.request.post(url, data=body).json()["trace_ids"]
    expect(visitor.locator(".series").first).to_contain_text("1 passed")
    listed = fresh.get("/traces?search=&where=")[1]
    assert f"/traces?id={trace_id}" in listed
    assert "seen: 1. Kept: 1." in listed
    assert f'href="https://traces.example/{trace_id}"' in fresh.get(f"/traces?id={trace_id}")[1]

    # The same server under another name is another site, and its probe is a page with no content policy.
    visitor.goto(f"http://localhost:{fresh.port}/healthz")
    script = "([url, options]) => fetch(url, options).then(answer => answer.text(), () => 'refused')"
    assert visitor.evaluate(script, [f"{fresh.url}/api/status", {}]) == "refused"
    post = {"method": "POST", "mode": "no-cors", "body": '{"id": "a", "input": "b"}'}
    visitor.evaluate(script, [f"{fresh.url}/api/datasets/planted/import", post])
    fields = "".join(f'<input name="{name}" value="x">' for name in ("version", "reason", "by"))
    visitor.set_content(
        f'<form method="post" action="{fresh.url}/releases">{fields}<button>Go</button></form>'
    )
    press(visitor, "Go")
    expect(visitor.get_by_role("alert")).to_have_text("Requests from other sites are refused.")
    assert fresh.get("/api/audit") == (200, "[]")

    visitor.goto(f"http://localhost:{fresh.port}/healthz")
    visitor.set_content(f'<iframe src="{fresh.url}"></iframe><a href="{fresh.url}">An alert</a>')
    assert "Overview" not in visitor.frames[1].content()
    visitor.get_by_text("An alert").click()
    expect(visitor.locator("h1")).to_have_text("Overview")


def test_an_id_with_a_line_break_is_disabled_and_runs_with_nothing_in_common_say_so(page, world):
    ids = ["two\nlines %41", "plain"]
    world.api("/api/datasets/odd/import", [{"id": id, "input": "?"} for id in ids])
    for number, id in enumerate(ids):
        asked = {"dataset": "odd", "version": f"odd{number}", "graders": ["no-apology"]}
        world.api("/api/runs", asked | {"outputs": [{"id": id, "output": "Yes."}]})
    page.goto("/compare?before=odd0&after=odd1")
    expect(page.locator(".empty")).to_contain_text("Nothing was compared")
    page.goto("/datasets/odd")
    page.locator("[name=ids]").first.check()
    press(page, "Disable ticked")
    assert [case["enabled"] for case in world.api("/api/datasets/odd/cases")] == [False, True]
