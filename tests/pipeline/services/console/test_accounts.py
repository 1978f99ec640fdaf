"""Confirming and clearing an account, from the browser to the worker and back."""

from dataclasses import replace
from urllib.parse import quote

import pyarrow as pa
import pytest
from playwright.sync_api import expect

from deftstream.pipeline.archive import ARCHIVED, Archive, MetadataStore, with_column
from deftstream.pipeline.maintenance import Rebuild
from deftstream.pipeline.query import query
from deftstream.pipeline.services.console.accounts import add_risks, latest_account_labels
from deftstream.streams.records import DAY
from tests.chaos.workers import wait_for
from tests.pipeline.services.console.browsing import HOSTILE, PHONE
from tests.rig import ORIGIN
from tests.support import fit, recording_of, stream_into

pytestmark = pytest.mark.slow


def test_a_confirmed_account_is_held_until_an_analyst_clears_it(desk, model, visit, look):
    point = replace(model.detector.operating_point, threshold=1)
    desk.rig.active_models.champion = replace(
        model, detector=replace(model.detector, operating_point=point), training_rows=None
    )
    desk.day({"in": ("victim", HOSTILE, 20)})
    page = visit(desk.console.app)

    def open_account():
        page.goto(f"/search?only=account&q={quote(HOSTILE, safe='')}")

    def alerts():
        return sorted(query(desk.rig.archive, "SELECT id FROM alerts")["id"].to_pylist())

    open_account()
    page.get_by_role("button", name="Confirm as illicit").click()
    expect(page.locator("h2 .tag")).to_have_text("confirmed")
    stale = desk.console.post("/account/verdict", id=HOSTILE, verdict="clear_account", seen="")
    assert "another label since you opened the page" in stale.text
    desk.day({"out": (HOSTILE, "onward", 19)})
    assert "out" in alerts()
    open_account()
    text = look(page, "confirmed")
    assert "Its risk is 1.000" in text and "confirmed as illicit" in text
    page.set_viewport_size(PHONE)
    look(page, "confirmed-on-a-phone")
    page.get_by_role("button", name="Clear the account").click()
    expect(page.locator("h2 .tag")).to_have_text("cleared")
    desk.day({"later": (HOSTILE, "shop", 5)})
    assert "later" not in alerts()


@pytest.mark.parametrize("labels", [(0, 1), (1, 0)])
def test_of_two_labels_with_one_date_the_later_is_shown(desk, labels):
    desk.day({"pay": ("a", "b", 5)})
    for label in labels:
        record = {"kind": "node", "id": "a", "label": label, "known_at": ORIGIN}
        desk.rig.send(record, topic="labels")
    desk.day({"more": ("a", "b", 5)})
    with desk.console.context.index.transaction() as cursor:
        assert latest_account_labels(cursor, ["a"])["a"]["label"] == labels[-1]


def test_a_rebuild_keeps_who_confirmed_an_account(desk, tmp_path):
    desk.day({"pay": ("a", "b", 5)})
    desk.console.post("/account/verdict", id="a", verdict="confirm_account", seen="")
    config = desk.rig.config
    target = Archive(str(tmp_path / "rebuilt"), config.axis)
    list(Rebuild(desk.rig.archive, config, target, config, None).run())
    assert [each.action for each in MetadataStore(target.store).actions()] == ["confirm_account"]


def test_only_a_known_account_takes_a_known_verdict(desk):
    desk.day({"pay": ("a", "b", 5)})
    for id, verdict, status in (("c", "confirm_account", 404), ("a", "confirm", 400)):
        assert desk.console.post("/account/verdict", id=id, verdict=verdict).status_code == status
    assert desk.rig.read("labels") == []


def test_our_accounts_are_queued_by_risk_and_a_customer_and_a_device_have_pages(
    open_console, recording, tmp_path, visit, look
):
    (table := tmp_path / "accounts.csv").write_text("iban,customer\nmule,C2\nsavings,C2\nv,C1\n")
    edges = {"links": ["device"]}
    accounts = {"path": str(table), "id": "iban", "owner": "customer"}
    stream = recording_of([("1", "v", "mule", 0, 5.0), ("2", "v", "abroad", DAY, 5.0)])
    console = open_console(stream, edges=edges, accounts=accounts)
    context = console.context

    def linked(source, devices):
        rows = with_column(source.edges, "links", pa.array([[each] for each in devices]))
        return replace(source, edges=context.account_table().added_to(rows))

    model = fit(linked(recording, ["phone"] * len(recording.edges)), context.config)
    stream_into(context.archive, linked(stream, ["phone", "laptop"]), context.config, model)
    wait_for(lambda: context.index.last.get(0) == context.archive.last(), "the index")
    risks = [("v", 0.4), ("abroad", 0.95), ("mule", 0.2), ("mule", 0.9), ("savings", 0.0)]
    rows = [
        {"id": id, "score": score, "shard": 0, "window": 1, "reasons": []} for id, score in risks
    ]
    with context.index.transaction() as cursor:
        add_risks(cursor, pa.Table.from_pylist(rows, ARCHIVED["account_scores"]))

    page = visit(console.app, "/accounts")
    look(page, "ours")
    assert page.locator("h3 > a").all_inner_texts() == ["mule", "v"]
    page.get_by_role("link", name="C2").click()
    shown = look(page, "customer")
    assert "Account mule" in shown and "Account savings" in shown and "abroad" not in shown
    page.goto("/accounts?whose=all")
    assert page.locator("h3 > a").all_inner_texts() == ["abroad", "mule", "v"]
    shown = console.get("/search/results", q="laptop", only="link")
    assert 'title="abroad"' in shown and 'title="mule"' not in shown
