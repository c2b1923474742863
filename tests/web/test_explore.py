"""The Traces page, and the ways to it, in a real browser."""

import csv
import json
import re
from pathlib import Path
from urllib.parse import urlencode

from playwright.sync_api import expect

from tests.support.process import REPOSITORY, http
from tests.web.world import ADMIN, CHINESE, HOSTILE_ID, READER, ask


def test_counts_segments_and_chart_points_lead_to_their_traces(page):
    card = page.locator(".series", has_text="no-apology")
    page.goto("/")
    failed = card.locator("p a", has_text="failed")
    count = failed.inner_text().split()[0]
    failed.click()
    expect(page.locator("#counts")).to_contain_text(f"seen: {count}.")
    expect(page.locator(".found .badge.fail")).to_have_count(50)

    page.goto("/monitors/support")
    failed = card.locator("tr", has_text="bot-small").locator("[data-column=Failed] a")
    count = failed.inner_text()
    failed.click()
    expect(page.locator("#counts")).to_contain_text(f"seen: {count}.")
    expect(page.locator(".found")).not_to_contain_text("bot-large")

    page.goto("/monitors/support")
    point = card.locator(".tg-point").nth(3)
    count = re.search(r"(\d+) seen", point.text_content())[1]
    point.click()
    expect(page.locator("#counts")).to_contain_text(f"seen: {count}.")


def test_filters_live_in_the_address_and_survive_a_mistake(page):
    page.goto("/traces?where=service%3Dshop")
    page.get_by_label("Search traces").fill("退款")
    page.get_by_label("And where").fill("model=bot-large")
    page.get_by_label("Since").fill("Tuesday")
    page.get_by_role("button", name="Search").click()
    expect(page.get_by_role("alert")).to_contain_text("write a duration")
    expect(page.get_by_label("And where")).to_have_value("model=bot-large")
    page.get_by_label("Since").fill("")
    page.get_by_role("button", name="Search").click()
    page.get_by_role("link", name="Older").click()
    assert page.url.endswith("where=service%3Dshop&where=model%3Dbot-large&search=%E9%80%80%E6%AC%BE")
    assert set(page.locator("a.line").all_inner_texts()) == {CHINESE}
    expect(page.locator("#counts")).to_contain_text("seen: unknown")


def test_a_selection_is_exported_labelled_and_saved(page, world):
    page.goto("/traces?grader=no-apology&where=session_id%3Dplanted")
    page.get_by_role("button", name="CSV").click()
    expect(page.get_by_role("alert")).to_contain_text("Tick at least one")
    page.locator("[name=ids]").check()
    with page.expect_download() as download:
        page.get_by_role("button", name="CSV").click()
    with Path(download.value.path()).open(encoding="utf-8-sig", newline="") as sheet:
        assert [row["trace_id"] for row in csv.DictReader(sheet)] == [HOSTILE_ID]
    page.get_by_role("button", name="Label fail").click()
    expect(page.get_by_role("status")).to_have_text("Labelled 1 verdict as fail.")
    page.get_by_label("Every match").check()
    page.get_by_label("Dataset").fill("picked")
    page.get_by_role("button", name="Add as cases").click()
    expect(page.get_by_role("status")).to_have_text("Added 1 new case to picked.")
    assert page.evaluate("window.hacked") is None
    form = {"everything": "true", "label_as": "pass"}
    assert ask(world, "/selection/label", form, Authorization=f"Bearer {READER}").status == 403
    own = {"unit_id": HOSTILE_ID, "grader": "no-apology", "back": "/"}
    assert page.request.post("/labels/remove", form=own).ok  # other tests share this installation


def test_the_api_labels_and_saves_a_selection_and_refuses_a_misspelt_filter(world):
    chosen = {"grader": "no-apology", "where": ["session_id=planted"]}
    labelled = chosen | {"label_as": "pass", "note": "On purpose.", "by": "Ana"}
    assert world.api("/api/verdicts/labels", labelled) == {"labelled": 1, "rejected": 0}
    [label] = world.api("/api/labels?grader=no-apology")
    assert (label["unit_id"], label["labelled_by"], label["note"]) == (HOSTILE_ID, "Ana", "On purpose.")
    admin = {"Authorization": f"Bearer {ADMIN}"}
    own = urlencode({"unit_id": HOSTILE_ID, "grader": "no-apology", "by": "Ana"})
    assert http(f"{world.url}/api/labels?{own}", headers=admin, method="DELETE")[0] == 204
    assert world.api("/api/verdicts/cases", chosen | {"dataset": "chosen"}) == {"added": 1}
    misspelt = json.dumps({"gradr": "no-apology", "label_as": "pass"}).encode()
    assert world.post("/api/verdicts/labels", misspelt, headers=admin)[0] == 400
    assert world.get("/api/verdicts?verdcit=fail", admin)[0] == 400


def test_times_are_shown_and_typed_in_the_browsers_zone(browser, world):
    with browser.new_context(base_url=world.url, timezone_id="Asia/Kolkata") as context:
        page = context.new_page()
        page.request.post("/login", form={"name": "Asha", "token": ADMIN}, max_redirects=0)
        page.goto("/traces?since=2020-01-02T20:00Z")
        expect(page.locator("#counts")).to_contain_text("since 2020-01-02 20:00Z")
        page.get_by_role("button", name="Use my time zone").click()
        expect(page.locator("#counts")).to_contain_text("since 2020-01-03 01:30+05:30")
        page.get_by_label("Since").fill("2020-01-05")
        page.get_by_role("button", name="Search").click()
        expect(page.locator("#counts")).to_contain_text("since 2020-01-05 00:00+05:30")


def test_every_grafana_panel_leads_to_a_list_of_traces(world):
    values = {"console": "", "__from": "1700000000000", "__to": "4000000000000", "scope": "support"}
    values |= {"monitor": "support", "grader": "grounded", "verdict": "fail", "segment": "bot-large"}
    values |= {"field": "model", "label": "refund"}
    addresses = set()
    for file in Path(REPOSITORY, "dashboards").glob("*.json"):
        for panel in json.loads(file.read_text())["panels"]:
            assert panel["links"], panel["title"]
            links = panel["links"] + panel["fieldConfig"]["defaults"].get("links", [])
            addresses.update(link["url"] for link in links)
    values["grader_version"] = world.api("/api/verdicts?grader=grounded")["rows"][0]["grader_version"]
    for address in addresses:
        path = re.sub(r"\$\{(?:__field\.labels\.)?(\w+)(:\w+)?\}", lambda name: values[name[1]], address)
        page = ask(world, path, Authorization=f"Bearer {READER}")
        assert page.status == 200, address
        assert "/traces?id=" in page.text or re.search("verdict=(unknown|error)|label=", path), address
