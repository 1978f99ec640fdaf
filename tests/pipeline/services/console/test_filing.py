"""A case from its first look to its report: nothing is lost, and no click says the wrong thing."""

import csv
import io
import re
from html import unescape

import pytest
from playwright.sync_api import expect

from deftstream.pipeline.erasure import forgetting
from deftstream.pipeline.query import query
from tests.pipeline.services.console.browsing import run_apart
from tests.pipeline.services.console.desk import Desk
from tests.pipeline.services.console.test_cases import act, desk, form_of, queued
from tests.rig import DAY, ORIGIN
from tests.support import edge

__all__ = ["desk"]

pytestmark = pytest.mark.slow


def exported(console, **arguments):
    text = console.client.get("/case/csv", query_string=arguments).data.decode("utf-8-sig")
    return list(csv.DictReader(io.StringIO(text)))


def test_a_tick_stays_with_its_alert_and_a_verdict_first_says_what_it_is(desk, visit):
    page, questions = visit(desk.console.app, "/case?id=C-1"), []
    page.on("dialog", lambda dialog: questions.append(dialog.message))
    page.get_by_label("Tick in-1").press("Enter")
    expect(page.get_by_label("Tick in-1")).to_be_checked()
    assert desk.console.context.metadata_store.actions() == []
    page.get_by_role("button", name="Move the ticked").click()
    expect(page.get_by_role("status")).to_contain_text("Moved 1 alert")
    page.go_back()
    page.reload()
    expect(page.locator("[name=ticked]:checked")).to_have_count(0)
    page.get_by_label("Tick out").check()
    page.get_by_role("button", name="All fraud").dblclick()
    expect(page.locator("td.judged .tag")).to_have_text(["fraud", "not fraud"])
    assert questions == ["1 fraud, 1 not fraud. Ticked: out. Go on?"]
    page.get_by_label("Note").fill("Once")
    page.evaluate(
        "(form => [form.requestSubmit(), form.requestSubmit()])(document.querySelector('.note'))"
    )
    expect(page.locator("blockquote")).to_have_text(["Once"])


def test_no_work_drops_out_of_the_tabs(desk):
    console = desk.console
    act(console, "assign", "C-2", owner="LOCAL")
    assert queued(console, view="mine") == ["C-2"]
    act(console, "state", "C-1", state="closed")
    assert "C-1" in queued(console, view="unjudged") and "C-1" not in queued(console)
    said = act(console, "move-in", "C-1", alert="lone")
    assert "C-2, which is LOCAL's, has no alert left" in said
    assert queued(console, view="all", q="c-2 ") == ["C-2"] and "C-2" not in queued(console)
    assert "0 alerts" in console.get("/search", q="C-2")


def test_the_next_open_alert_stays_within_its_case(desk):
    def after(id):
        return desk.console.client.get(f"/alert/next?id={id}&case=C-1").location

    assert "id=in-2" in after("in-1") and "id=in-1" in after("out") and "case=C-1" in after("out")
    act(desk.console, "settle", "C-1", verdict="fraud")
    assert after("out") == "/case?id=C-1"
    page = desk.console.get("/alert/accounts", id="out", queue="min_score=0.5")
    links = re.findall(r'href="(/alert\?[^"]*)"', page)
    assert links and all("queue=min_score" in each for each in links)


def test_ids_are_found_as_they_are_typed(desk):
    desk.rig.send(b'{"id": "caf\\u00e9-1"}', '{"id": "na\u00efve"}'.encode())
    desk.day({"bridge": ("boss", "p", 280), "spaced": ("trailing ", "x", 5)})
    console = desk.console
    assert queued(console, q="C-2") == ["C-1"]
    for text, id in [("mule ", "in-1"), ("trailing ", "spaced"), ("trailing", "spaced")]:
        assert f'title="{id}"' in console.get("/search/results", q=text, only="account")
    for text in ("café-1", "NAÏVE"):
        assert console.get("/stream/rejected", q=text).count("<pre>") == 1


def test_both_exports_hold_all_that_the_page_drew(rig, open_console):
    own = {"edges": {"links": ["device"], "categories": ["channel"]}}
    rig.configure(1, own)
    desk = Desk(rig, open_console, **own)
    fields = {"links": {"device": "=phone"}, "features": {"channel": "web"}}
    during = [
        edge(f"d{n}", ORIGIN + n, src="v", dst=f"s{n}", amount=1, **fields) for n in range(50)
    ]
    later = [edge(f"l{n}", ORIGIN + 9 * DAY, src="v", dst="x", amount=99) for n in range(5)]
    alert = edge("big", ORIGIN + 60, src="v", dst="mule", amount=500, status="pending", **fields)
    rig.send(*during, alert, *later, {"watermark": ORIGIN + 10 * DAY, "hold": True})
    desk.work()
    shown = {"id": "C-1", "follow": "v"}
    page, printed = (desk.console.get(path, **shown) for path in ("/case/flow", "/case/print"))
    drawn = set(re.findall(r"<title>(\w+): ", page))
    assert len(drawn) == 41 and not any(each.startswith("l") for each in drawn)
    assert "Not drawn: 15 payments" in page
    rows = {(each["record"], each["id"]): each for each in exported(desk.console, **shown)}
    assert {id for record, id in rows if record.endswith("transaction")} == drawn
    lanes = set(re.findall(r"<title>(\w+)</title>", page))
    assert {id for record, id in rows if record.endswith("party")} == lanes
    assert all(f'title="{id}"' in printed for id in drawn | lanes)
    row = rows["transaction", "big"]
    assert (row["status"], row["field.device"], row["field.channel"]) == (
        "pending",
        "'=phone",
        "web",
    )
    assert printed.count("device: <bdi>=phone") == 41


def test_a_merge_loses_no_report(desk):
    console = desk.console
    act(console, "report", "C-2", deadline="2030-01-31", narrative="Due")
    act(console, "report", "C-1", deadline="2030-01-01", narrative="Sent", reference="SAR-1")
    desk.day({"bridge": ("boss", "p", 280)})
    assert queued(console, view="to_report") == ["C-1"] and "2030-01-31" in console.get("/cases")
    act(console, "report", "C-1", none="")
    assert queued(console, view="to_report") == []
    assert [r["id"] for r in exported(console, id="C-1") if r["record"] == "report"] == ["SAR-1"]


def test_a_case_is_marked_to_be_reported_and_stays_in_work_until_it_is_filed(desk):
    console = desk.console
    console.post("/alert/verdict?id=in-1", verdict="not_fraud")
    narrative = unescape(
        re.search(r'name="narrative"[^>]*>([^<]*)', console.get("/case", id="C-1"))[1]
    )
    assert "2 alerts on 3 accounts" in narrative and "490.00 in all" in narrative
    assert "'mule' made 1 payment, moving 290.00" in narrative and "v1" not in narrative
    report, stale = (
        {"deadline": "2020-01-31", "narrative": f"={narrative}"},
        form_of(console, "C-1"),
    )
    assert "as a date" in act(console, "report", "C-1", **report | {"deadline": "soon"})
    act(console, "report", "C-1", **report)
    assert "changed the report meanwhile" in act(console, "report", "C-1", stale, none="")
    act(console, "settle", "C-1", verdict="fraud", close="on")
    assert queued(console, view="to_report") == ["C-1"] and "overdue" in console.get("/cases")
    act(console, "report", "C-1", reference="SAR-7", **report)
    assert queued(console) == ["C-2"] and "cannot be undone" in act(
        console, "report", "C-1", none=""
    )
    [row] = [each for each in exported(console, id="C-1") if each["record"] == "report"]
    assert (row["id"], row["time"], row["text"]) == ("SAR-7", "2020-01-31", f"'={narrative}")
    assert narrative in unescape(console.get("/case/print", id="C-1"))
    filed = query(desk.rig.archive, "SELECT case_id FROM cases WHERE report_reference = 'SAR-7'")
    assert filed.to_pylist() == [{"case_id": "C-1"}]
    run_apart(forgetting.begin, console.context.home, console.context.config, ["mule"])
    run_apart(forgetting.finish, console.context.home, console.context.config)
    assert "mule" not in str(console.context.metadata_store.actions())
