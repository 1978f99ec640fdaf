"""Working a case, on a stream with a real worker. A rule alerts on each payment of 100 or more."""

import csv
import io
import re
from dataclasses import replace
from html import unescape

import pytest

from deftstream.pipeline.archive import key_of
from deftstream.pipeline.checkpoints import restore_gatherer
from deftstream.pipeline.engine import Engine
from deftstream.pipeline.erasure import forgetting
from deftstream.pipeline.query import query
from deftstream.pipeline.services.console import open_context
from tests.chaos.workers import wait_for
from tests.pipeline.services.console.desk import LARGE
from tests.rig import DAY, ORIGIN
from tests.support import edge, policy_of, recording_of

pytestmark = pytest.mark.slow


@pytest.fixture
def desk(desk):
    """C-1 is a mule's three payments, and C-2 one payment that is larger than those."""
    desk.day({"in-1": ("v1", "mule", 100), "in-2": ("v2", "mule", 200), "small": ("v1", "x", 5)})
    desk.day({"out": ("mule", "boss", 290), "lone": ("p", "q", 1_000)})
    return desk


def queued(console, **filters):
    return re.findall(r'<tr id="([^"]+)">', console.get("/cases", **filters))


def form_of(console, id):
    """The hidden fields of a case's page, with which it says what it has shown."""
    fields = re.findall(r'type="hidden" name="(\w+)" value="([^"]*)"', console.get("/case", id=id))
    return {name: unescape(value) for name, value in fields}


def act(console, action, id, seen=None, ticked=(), **fields):
    """Returns the message that the user then sees."""
    keys = {it["id"]: f"{key_of(0, it['id'])}-{it['window']}" for it in console.rows("FROM alerts")}
    form = (seen or form_of(console, id)) | fields | {"ticked": [keys[it] for it in ticked]}
    page = console.post(f"/case/{action}?id={id}", **form).text
    return unescape(re.search(r'role="status">([^<]*)', page)[1])


def members(desk):
    rows = query(
        desk.rig.archive, "SELECT case_id, list(id ORDER BY id) FROM case_alerts GROUP BY 1"
    )
    in_archive = dict(zip(*rows.to_pydict().values(), strict=True))
    shown = (
        "SELECT case_id, list(id ORDER BY id) AS ids FROM placed JOIN alerts USING (n) GROUP BY 1"
    )
    assert {each["case_id"]: each["ids"] for each in desk.console.rows(shown)} == in_archive
    return in_archive


def test_the_queue_is_ordered_by_the_money_that_is_still_at_risk(desk):
    console = desk.console
    assert "<h1>Cases</h1>" in console.get("/")
    assert queued(console) == ["C-2", "C-1"] and "590.00" in console.get("/cases")
    console.post("/alert/verdict?id=lone", verdict="not_fraud")
    assert queued(console) == ["C-1", "C-2"] and queued(console, view="unjudged") == ["C-1"]
    assert queued(console, q="boss") == queued(console, q="c-1") == ["C-1"]


def test_one_verdict_settles_a_case_with_exceptions_and_a_new_alert_shows(desk):
    console, seen = desk.console, form_of(desk.console, "C-1")
    desk.day({"meanwhile": ("v3", "mule", 150)})
    said = act(console, "settle", "C-1", seen, ["in-2"], verdict="fraud", close="on")
    assert "Published 3 verdicts" in said and "closed" in said
    labels = {each["id"]: each["label"] for each in desk.rig.read("labels")}
    assert labels == {"in-1": 1, "in-2": 0, "out": 1}
    assert "1 new alert since it was closed" in console.get("/case", id="C-1")
    assert queued(console, view="new") == ["C-1"]

    act(console, "settle", "C-1", None, ["in-2"], verdict="fraud", exceptions="nothing", close="on")
    assert len(desk.rig.read("labels")) == 4 and queued(console) == ["C-2"]
    desk.day({"later": ("mule", "boss", 140)})
    assert queued(console, view="new") == ["C-1"] and "C-1" in queued(console)


def test_a_stale_page_changes_nothing(desk):
    console, seen = desk.console, form_of(desk.console, "C-1")
    act(console, "assign", "C-1", owner="Ann")
    act(console, "state", "C-1", state="escalated")
    console.post("/alert/verdict?id=out", verdict="fraud")
    assert "gone to Ann" in act(console, "assign", "C-1", seen, take="")
    assert "marked escalated" in act(console, "state", "C-1", seen, state="closed")
    assert "said fraud, on out" in act(console, "settle", "C-1", seen, verdict="not_fraud")
    assert len(desk.rig.read("labels")) == 1 and len(console.context.metadata_store.actions()) == 3


def test_an_alert_is_not_moved_from_a_stale_page(desk):
    console = desk.console
    assert 'name="case_was" value="C-1"' in console.get("/alert", id="out")
    console.post("/alert/move?id=out", case_was="C-1", target="C-2")
    assert "moved to C-2 meanwhile" in console.post("/alert/move?id=out", case_was="C-1").text
    assert members(desk) == {"C-1": ["in-1", "in-2"], "C-2": ["lone", "out"]}


def test_moves_merges_notes_and_owners_are_all_in_the_archive(desk):
    console = desk.console
    new = re.search(r"M-\w+", act(console, "move-out", "C-1", ticked=["in-2"], target=""))[0]
    act(console, "move-in", new, alert="out")
    act(console, "assign", "C-2", owner="Ann")
    act(console, "note", "C-2", text="Rang the payer.\r\nNo answer.")
    assert members(desk) == {"C-1": ["in-1"], "C-2": ["lone"], new: ["in-2", "out"]}

    desk.day({"bridge": ("boss", "p", 280)})
    assert members(desk) == {"C-1": ["bridge", "in-1", "lone"], new: ["in-2", "out"]}
    page = console.get("/case", id="C-2")
    assert "C-2 has become part of this case" in page and "Rang the payer.\nNo answer." in page
    assert f"moved 1 alert (out) out, to {new}" in page and "through the alert" in page
    owners = query(desk.rig.archive, "SELECT case_id FROM cases WHERE owner = 'Ann'")
    assert owners.to_pylist() == [{"case_id": "C-1"}]

    with open_context(console.context.home, console.context.config) as context:
        restarted = replace(console, context=context)
        for id in ("C-1", new):
            assert restarted.get("/case/csv", id=id) == console.get("/case/csv", id=id)


def test_mistakes_are_named_and_change_nothing(desk):
    for action, fields, cause in [
        ("note", {"text": " "}, "is empty"),
        ("note", {"text": "x" * 10_001}, "10,000 characters"),
        ("assign", {"owner": "x" * 101}, "100 characters"),
        ("state", {"state": "solved"}, "one of: open"),
        ("move-out", {"target": "C-2"}, "Tick the alerts"),
        ("move-out", {"target": "C-9", "ticked": ["out"]}, "no case 'C-9'"),
        ("move-out", {"target": "", "ticked": ["lone"]}, "have left this case"),
        ("move-in", {"alert": "small"}, "No alert has the id 'small'"),
        ("move-in", {"alert": "out"}, "in C-1 already"),
    ]:
        assert cause in act(desk.console, action, "C-1", **fields)
    assert desk.console.client.get("/case?id=C-9").status_code == 404
    assert desk.console.context.metadata_store.actions() == []


def test_following_an_account_adds_its_other_payments(desk):
    assert "small: v1 to x" not in desk.console.get("/case/flow", id="C-1")
    followed = desk.console.get("/case/flow", id="C-1", follow="v1")
    assert re.findall(r"<title>([\w-]+): ", followed) == ["in-1", "in-2", "small", "out"]


def test_another_cases_alert_is_drawn_as_one(desk):
    act(desk.console, "move-in", "C-2", alert="out")
    followed = desk.console.get("/case/flow", id="C-1", follow="mule")
    assert re.search(r'alerted elsewhere">\s*<title>out: .*, an alert of C-2<', followed)


def test_a_restart_before_the_first_model_keeps_the_ties_that_its_backlog_needs(desk):
    rig = desk.rig
    for day in (30, 60):
        rig.send(edge(str(day), ORIGIN + day * DAY), {"watermark": ORIGIN + (day + 1) * DAY})
        desk.work()
    gatherer = restore_gatherer(rig.archive, rig.config, rig.archive.last())
    backlog = recording_of([("again", "v3", "mule", (ORIGIN + DAY) * 10**6, 300.0)])
    [window] = backlog.windows(rig.config.spec)
    result = Engine(rig.config, policy=policy_of(rig.config, LARGE)).step(window)
    assert gatherer.gather(result)["case_id"].to_pylist() == ["C-1"]


def test_exports_say_who_decided_what_and_text_stays_text(desk):
    console, note = desk.console, '=HYPERLINK("a"),<b>\nsecond line'
    desk.day({"@id": ("-payer", "mule", 100)})
    act(console, "note", "C-1", text=note)
    act(console, "settle", "C-1", ticked=["in-1"], verdict="fraud")
    text = console.client.get("/case/csv?id=C-1").data.decode("utf-8-sig")
    rows = list(csv.DictReader(io.StringIO(text)))

    def column(record, *names):
        return [tuple(row[name] for name in names) for row in rows if row["record"] == record]

    assert column("party", "id", "paid", "received")[0] == ("mule", "290", "400")
    assert column("transaction", "id", "payer", "verdict", "who") == [
        ("in-1", "v1", "not fraud", "local"),
        ("in-2", "v2", "fraud", "local"),
        ("out", "mule", "fraud", "local"),
        ("'@id", "'-payer", "fraud", "local"),
    ]
    assert column("note", "text") == [(f"'{note}",)] and len(column("reason", "id")) == 4
    printed = console.get("/case/print", id="C-1")
    assert note in unescape(printed) and "<b>\n" not in printed and "<form" not in printed
    assert printed.count("A large payment") == 4 and "said fraud of 3 alerts" in printed


def test_a_forgotten_account_leaves_cases_and_their_notes(desk):
    console, context = desk.console, desk.console.context
    act(console, "note", "C-1", text="The account 'mule' is new.")
    before = members(desk)
    forgetting.begin(context.home, context.config, ["mule"])
    forgetting.finish(context.home, context.config)
    wait_for(lambda: context.erasures and context.index.last, "the console's index")
    assert members(desk) == before and "mule" not in console.get("/case/csv", id="C-1")
    assert "mule" not in str(query(desk.rig.archive, "FROM case_log").to_pylist())
