"""A held payment's life: from a server's answer, through the queue, to the figures."""

import json
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest
from playwright.sync_api import expect

from deftstream.pipeline.archive import MetadataStore, Resolutions
from deftstream.pipeline.config import Webhook
from deftstream.pipeline.engine import ActiveModels
from deftstream.pipeline.lifecycle.monitoring import measure
from deftstream.pipeline.query import query
from deftstream.pipeline.services.console import open_context
from deftstream.pipeline.services.webhook import WebhookService
from tests import probes
from tests.chaos.workers import wait_for
from tests.pipeline.services.console.browsing import HOSTILE, PHONE
from tests.pipeline.services.console.conftest import Console
from tests.pipeline.services.console.desk import LARGE
from tests.pipeline.services.serve.conftest import site
from tests.pipeline.services.webhook.test_webhook import SECRET, Receiver
from tests.rig import DAY, ORIGIN
from tests.schema_registry import loopback_server
from tests.support import aggregate, edge, policy_of

__all__ = ["site"]

RULES = """
[[rules]]
name = "limit"
when = "spent > 15000"
action = "block"

[[rules]]
name = "large"
when = "amount >= 100"
action = "review"
reason = "A large payment"
"""
FIRST_DAY = 100  # after all that the model has been fitted on
START = ORIGIN + FIRST_DAY * DAY


@pytest.fixture
def bank(site):
    site.configure(
        1,
        aggregates=[aggregate("spent", "src", "sum", "amount", "1d")],
        labels={"unlabelled": "licit"},
    )
    site.write_rules(RULES)
    site.rig.send({"watermark": START, "hold": True})
    site.server = site.start().wait_until_ready()
    with open_context(site.home, site.config) as context:
        site.console = Console(context, [])
        yield site


def pay(bank, id, second, amount, **fields):
    return bank.server.decide(edge(id, START + second, amount=amount, **fields))


def held(bank, count):
    wait_for(lambda: len(bank.console.rows("FROM held")) == count, "the held payments")


def close(bank, day):
    """Close the windows before a day. The model scores, and raises no alert by itself."""
    wait_for(lambda: len(bank.rig.read("decided")) >= len(bank.rig.read("decisions")), "the edges")
    bank.rig.send({"watermark": START + day * DAY, "hold": True})
    with ThreadPoolExecutor(1) as pool:  # since a browser has this thread's event loop
        pool.submit(bank.rig.work).result()
    last = bank.rig.archive.last()
    wait_for(lambda: bank.console.context.index.last.get(0) == last, "the console's index")


def muted(model):
    point = replace(model.detector.operating_point, threshold=1.0)
    return replace(
        model, detector=replace(model.detector, operating_point=point), second_stage=None
    )


def told(bank, *events):
    with loopback_server(receiver := Receiver()) as url:
        config = replace(bank.config, webhook=Webhook(url, events, secret=SECRET))
        WebhookService(bank.home, config).run(until_idle=True)
    return receiver


def standing(bank, id):
    return json.loads(probes.get(bank.server.address, f"/v1/decisions/{id}")[1])


def test_a_scam_from_its_request_to_the_money(bank, model, visit, look):
    bank.rig.active_models = ActiveModels(muted(model))
    scam = {"src": "victim", "dst": "mule", "original_amount": 4_000, "original_currency": "GBP"}
    assert pay(bank, "scam", 1, 4_680, **scam)["action"] == "review"
    assert pay(bank, "unseen", 2, 70, src="other", dst="mule")["action"] == "allow"
    assert pay(bank, "elsewhere", 3, 9, src="x", dst="y")["action"] == "allow"
    held(bank, 1)

    page = visit(bank.console.app, "/held")
    shown = look(page, "held")
    assert all(each in shown for each in ("A large payment", "GBP 4,000", "Has waited"))
    page.set_viewport_size(PHONE)
    look(page, "held-phone")
    page.get_by_role("link", name="H-").click()
    page.get_by_role("button", name="Reject").click()
    expect(page.get_by_text("The payment has been rejected.")).to_be_visible()
    page.get_by_role("button", name="All fraud").click()
    assert "rejected scam" in look(page, "case")

    resolution = standing(bank, "scam")["resolution"]
    assert (resolution["id"], resolution["outcome"]) == ("scam", "rejected")
    wait_for(lambda: len(bank.rig.read("decided")) == 4, "the update")
    assert bank.rig.read("resolutions") == told(bank, "resolution").of("resolution") == [resolution]
    assert told(bank, "resolution").taken == []

    close(bank, 1)
    page.goto("/search?q=mule&only=account")
    page.get_by_role("button", name="Confirm as illicit").click()
    expect(page.get_by_text("confirmed", exact=True)).to_be_visible()
    seconds = iter(range(DAY + 1, 2 * DAY))

    def mule_pays():
        return pay(bank, f"onward-{(now := next(seconds))}", now, 5, src="mule", dst="boss")

    wait_for(lambda: mule_pays()["action"] == "review", "the confirmation")
    close(bank, 2)
    for id in ("unseen", "elsewhere"):
        report = {"kind": "edge", "id": id, "label": 1, "known_at": START + 2 * DAY}
        bank.rig.send(report, topic="labels")
    close(bank, 3)

    page.goto("/money")
    money = " ".join(look(page, "money").split())
    assert "Stopped at arrival 4,680.00 in 1 fraud" in money
    assert "Found later 70.00 in 1 fraud" in money and "Missed 9.00 " in money
    # The mule's own payments, which nobody has reported, are no false alerts.
    [quality] = measure(bank.rig.archive, bank.config).models
    assert (quality.labelled, quality.precision, quality.recall) == (3, None, 2 / 3)
    page.goto("/accounts?view=confirmed")
    assert "mule" in look(page, "accounts")
    page.goto("/held?view=answered")
    assert "At its window's close it scored" in look(page, "answered")
    rows = query(
        bank.rig.archive, "SELECT status, outcome FROM payments JOIN resolutions USING (id)"
    )
    assert rows.to_pylist() == [{"status": "declined", "outcome": "rejected"}]


def test_a_closes_alert_takes_the_held_payments_place_and_its_case(bank, model):
    bank.rig.active_models = ActiveModels(muted(model), policy=policy_of(bank.config, LARGE))
    console = bank.console
    pay(bank, "1", 1, 500, dst=HOSTILE.strip())
    pay(bank, "2", 2, 20_000, dst=HOSTILE.strip())
    held(bank, 2)
    cases = [each["case_id"] for each in console.rows("FROM held ORDER BY id")]
    console.post(f"/case/note?id={cases[0]}", text="Called the customer")
    assert "<img src=x" not in console.get("/held") + console.get("/held", view="blocked")
    assert "Held at arrival" in console.get("/alert", id="2")
    console.get("/alert/accounts", id="2")
    by_sql = lambda: query(bank.rig.archive, "SELECT case_id FROM case_alerts ORDER BY id")  # noqa: E731
    assert by_sql()["case_id"].to_pylist() == cases

    close(bank, 1)
    assert by_sql()["case_id"].to_pylist() == ["C-1", "C-1"]
    with open_context(bank.home, bank.config) as context:
        for each in (console, Console(context, [])):
            assert each.rows("SELECT case_id, alerts FROM cases") == [
                {"case_id": "C-1", "alerts": 2}
            ]
            page = each.get("/case", id=cases[0])
            assert (
                "Called the customer" in page
                and "At its window&#39;s close it scored" in page.replace("'", "&#39;")
            )
            export = each.get("/case/csv", id="C-1")
            assert '"party","a",,,,,500,0,' in export and '"declined"' in export


def test_an_answer_is_final_and_a_release_gives_a_block_its_money_back(bank):
    console = bank.console
    pay(bank, "1", 1, 20_000)
    held(bank, 1)
    answer = lambda id, answer: console.post("/held/answer", id=id, answer=answer)  # noqa: E731
    with Resolutions(bank.rig.archive.store).claimed(0, "1") as by_another_console:
        assert by_another_console and "Somebody else" in answer("1", "reject").text
    assert "has been released" in answer("1", "release").text
    assert "Nothing was changed" in answer("1", "reject").text
    assert "has been held" in answer("2", "reject").text
    assert answer("1", "maybe").status_code == 400
    assert standing(bank, "1")["resolution"]["outcome"] == "released"
    seconds = iter(range(2, DAY))
    wait_for(
        lambda: pay(bank, f"p{(n := next(seconds))}", n, 0)["action"] == "block", "the release"
    )
    [action] = MetadataStore(bank.rig.archive.store).actions()
    assert (action.action, action.outcome) == ("release", "done")


def test_an_answer_given_while_kafka_is_away_is_sent_by_the_next_console(bank):
    pay(bank, "1", 1, 500)
    held(bank, 1)
    away = replace(bank.config, kafka=replace(bank.config.kafka, bootstrap=""))
    with open_context(bank.home, away) as context:
        assert "rejected" in Console(context, []).post("/held/answer", id="1", answer="reject").text
    wait_for(lambda: len(bank.rig.read("decided")) == 1, "the request alone")
    with open_context(bank.home, bank.config):
        wait_for(lambda: len(bank.rig.read("decided")) == 2, "the update")
    assert [each["outcome"] for each in bank.rig.read("resolutions")] == ["rejected"]


def test_decisions_reach_the_webhook_once_and_a_busy_file_shows_its_holds_first(bank, monkeypatch):
    monkeypatch.setattr("deftstream.pipeline.services.serve.senders._FILE_ROWS", 2)
    pay(bank, "0", 0, 1)
    wait_for(lambda: len(query(bank.rig.archive, "FROM decisions")) == 1, "the file")
    for n, amount in enumerate([1, 1, 500, 1], 1):
        pay(bank, str(n), n, amount)
    held(bank, 1)
    early = told(bank, "decision").of("decision")
    assert sorted(each["id"] for each in early) == ["0", "3"]
    bank.server.stop()
    every = early + told(bank, "decision").of("decision") + told(bank, "decision").taken
    names = "id", "action", "edge", "reasons", "decided_at"
    expected = [{name: each[name] for name in names} for each in bank.rig.read("decisions")]
    found = [{name: each[name] for name in names} for each in every]
    assert sorted(found, key=lambda each: each["id"]) == expected
