"""A rule's life in the console: from a draft to a blocked payment, with real servers."""

import re
from dataclasses import replace
from html import unescape

import pytest
from playwright.sync_api import expect

from deftstream.pipeline.config import Home, Rule
from deftstream.pipeline.engine import ActiveModels
from deftstream.pipeline.policies import Entry, Person
from deftstream.pipeline.services.console import open_context, security
from deftstream.pipeline.services.console.security import Role, User
from tests.chaos.workers import wait_for
from tests.pipeline.archive.test_object_stores import s3
from tests.pipeline.services.console.browsing import HOSTILE, PHONE, run_apart
from tests.pipeline.services.console.conftest import Console
from tests.pipeline.services.console.desk import LARGE
from tests.pipeline.services.console.test_teamwork import signed_in
from tests.pipeline.services.serve.conftest import site
from tests.rig import DAY, ORIGIN
from tests.support import by_account, config_for, edge, fit, policy_of

__all__ = ["s3", "site"]

pytestmark = pytest.mark.slow

ANN, BOB = Person("Ann"), Person("Bob")
TOKEN = "sixteen-letters!"


def words(page):
    return " ".join(unescape(re.sub(r"<[^>]*>", " ", page)).split())


def release(changes, rule):
    draft = changes.draft(ANN, rule, "")
    changes.request(ANN, draft.id, draft.digest)
    changes.approve(BOB, draft.id, draft.digest)


def asker(server, **fields):
    """Gives the answer on a new payment at each call."""
    ids = iter(range(10_000))
    prefix = server.address
    return lambda: server.decide(edge(f"{prefix}-{next(ids)}", ORIGIN + DAY + 5, **fields))


def test_from_an_analysts_draft_to_a_blocked_payment_with_no_file_touched(site, visit, look):
    site.configure(1)
    site.rig.active_models = ActiveModels(policy=policy_of(site.config, LARGE))
    payments = (edge(f"past-{n}", ORIGIN + n, amount=400 * n) for n in range(4))
    site.rig.send(*payments, {"watermark": ORIGIN + DAY, "hold": True})
    run_apart(site.rig.work)
    ask = asker(run_apart(lambda: site.start().wait_until_ready()), amount=900)
    with open_context(site.home, site.config) as context:
        app = Console(context, [], TOKEN).app
        ann, bob = (signed_in(visit, app, name, "/rules") for name in ("Ann", "Bob"))
        ann.get_by_role("link", name="Draft a rule").click()
        ann.get_by_label("Name").fill("huge")
        ann.get_by_label("Action").select_option("block")
        ann.get_by_label("Condition").fill("amout > 500")
        expect(ann.locator("output")).to_contain_text("amout")
        ann.get_by_label("Condition").fill("")
        ann.get_by_role("button", name="amount", exact=True).click()
        ann.keyboard.type("> 500")
        expect(ann.locator("output")).to_have_text("The rule is good.")
        ann.get_by_label("Reason, as").fill(HOSTILE)
        look(ann, "draft")
        ann.get_by_role("button", name="Save the draft").click()
        ann.get_by_role("button", name="Backtest").click()
        expect(ann.get_by_role("row", name="huge")).to_contain_text("2,000.00")

        ann.get_by_role("button", name="Run in shadow").click()
        wait_for(lambda: ask()["shadow_rules"] == ["huge/trial"], "the trial")
        ann.get_by_role("button", name="Ask for its release").click()
        look(ann, "proposal")
        expect(ann.get_by_role("button", name="Approve and release")).to_have_count(0)
        assert ask()["action"] == "allow"

        bob.reload()
        bob.set_viewport_size(PHONE)
        bob.get_by_role("link", name="add the rule huge").click()
        assert "2,000.00" in look(bob, "proposal-on-a-phone")
        bob.get_by_role("button", name="Approve and release").click()
        wait_for(lambda: ask()["action"] == "block", "the release")
        assert (ask()["rules"], ask()["shadow_rules"]) == (["huge"], [])
        assert "The console holds, at version 2" in look(bob, "rules-on-a-phone")
        bob.get_by_role("link", name="Versions").click()
        assert "by Ann, approved by Bob" in look(bob, "versions-on-a-phone")
        expect(bob.locator("main img")).to_have_count(0)
        steps = [(each.who, each.action) for each in context.metadata_store.actions()]
    assert steps[-2:] == [("Ann", "request_change"), ("Bob", "approve_change")]
    assert not site.home.rules_file(site.config).exists()


def test_two_replicas_on_s3_take_a_release_up_and_their_hits_add_up(site, s3, tmp_path):
    site.configure(1, storage={"archive": s3.replace("/archive", f"/{site.rig.stream}")})
    site.rig.send({"watermark": ORIGIN + DAY, "hold": True})
    servers = [site.start(Home(tmp_path / name)).wait_until_ready() for name in "ab"]
    with open_context(site.home, site.config) as context:
        console, asks = Console(context, []), [asker(each, amount=100) for each in servers]
        release(context.rule_changes, LARGE)
        for ask in asks:
            wait_for(lambda ask=ask: ask()["action"] == "review", "the release")
        for server in servers:  # a retry that reached the other replica
            server.decide(edge("twice", ORIGIN + DAY + 5, amount=100))
        wait_for(lambda: "at arrival 3 300.00" in words(console.get("/rules/hits")), "the hits")
        assert words(console.get("/models/serving")).count("decides with the rules alone") == 2


def test_hits_are_by_wording_and_each_count_has_its_payments(desk):
    console, rig = desk.console, desk.rig
    desk.day({"first": ("a", "b", 100), "second": ("a", "b", 150)})
    stricter = replace(LARGE, when="amount >= 500")
    release(console.context.rule_changes, stricter)
    rig.active_models = ActiveModels(policy=policy_of(rig.config, stricter))
    desk.day({"third": ("a", "b", 120_000.45), "small": ("a", "b", 150)})
    page = console.get("/rules/hits")
    now, before = words(page).split("no longer in force")
    assert ">= 500 A large payment at close 1 120,000.45" in now
    assert ">= 100 A large payment at close 2 250.00" in before
    lists = [unescape(each) for each in re.findall(r'href="(/rules/payments[^"]*view=all)"', page)]
    listed = [
        re.findall(r'class="id" title="(\w+)"', console.client.get(each).text) for each in lists
    ]
    assert listed == [["third"], ["second", "first"]]


def test_a_broken_file_shows_and_is_taken_over_only_by_two_administrators(desk, monkeypatch):
    console, context = desk.console, desk.console.context
    (file := context.home.rules_file(context.config)).write_text("[[rules]]\nname = ")
    assert "is not valid TOML" in console.get("/rules/problems")
    file.write_text('[[rules]]\nname = "own"\nwhen = "amount > 5"\naction = "block"\n')
    assert "The file rules.toml holds" in words(console.get("/rules"))
    refused = console.post("/rules/draft", name="new", when="amount > 1", action="allow")
    assert refused.status_code == 400 and "Take them over first" in refused.text
    console.post("/rules/take-over")
    [proposal] = context.rule_changes.open()
    for role, status in [(Role.ANALYST, 403), (Role.ADMINISTRATOR, 200)]:
        monkeypatch.setattr(security, "LOCAL_USER", User("Bob", role))
        path = f"/rules/proposal/approve?id={proposal.id}"
        assert replace(console).post(path, seen=proposal.digest).status_code == status
    assert "rules.toml is not read" in console.get("/rules/problems")
    assert list(context.rule_changes.book().rules) == ["own"]


def test_a_viewer_can_change_nothing(open_console, recording, monkeypatch):
    monkeypatch.setattr(security, "LOCAL_USER", User("Vic", Role.VIEWER))
    console = open_console(recording)
    posts = console.routes("POST") - {"/sign-in", "/sign-out"}
    assert {console.post(path).status_code for path in posts} == {403}
    assert "Draft a rule" not in console.get("/rules") + console.get("/rules/hits")


def test_entries_are_typed_or_come_from_a_case_and_stay_text(desk):
    console, changes = desk.console, desk.console.context.rule_changes
    desk.day({"in": ("victim", "mule", 100), "cleared": ("victim", "shop", 100)})
    console.post("/alert/verdict?id=cleared", verdict="not_fraud")
    offered = console.get("/case/lists", id="C-1")
    assert re.findall(r'name="value" value="(\w+)"', offered) == ["mule", "victim"]
    console.post("/case/list?id=C-1", list="blocked", value=["mule"])
    typed = {"list": "blocked", "reason": "<b>Why", "end": "2030-01-01T08:00"}
    assert "line 2" in console.post("/rules/list/add", values="a\r\nb,c", **typed).text
    console.post("/rules/list/add", values="\ufeff<i>a \r\n\r\n# note\r\n", **typed)
    for proposal in changes.open():
        assert "No rule reads" in console.get("/rules/proposal", id=proposal.id)
        changes.approve(BOB, proposal.id, proposal.digest)
    assert changes.book().lists["blocked"] == {
        "mule": Entry("Part of the case C-1"),
        "<i>a": Entry("<b>Why", end=1_893_484_800 * 10**6),
    }
    page = console.get("/rules/list", name="blocked")
    assert "<i>" not in page and "<b>Why until 2030-01-01 08:00:00" in words(page)
    console.post("/rules/rollback", version="1")
    assert "take 1 id off blocked" in console.get("/rules")


def test_where_accounts_are_scored_a_case_is_listed_exported_and_backtested(
    open_console, recording
):
    accounts = by_account(recording)
    model = fit(accounts, config_for(accounts, train={"scorer": "trees"}))
    point = replace(model.detector.operating_point, threshold=0.02)
    console = open_console(
        accounts, replace(model, detector=replace(model.detector, operating_point=point))
    )
    changes, [case] = console.context.rule_changes, console.rows("FROM cases LIMIT 1")
    [id, *_] = re.findall(
        r'name="value" value="([^"]+)"', console.get("/case/lists", id=case["case_id"])
    )
    for path in ("/case", "/case/print", "/case/csv", "/case/flow"):
        assert id in console.get(path, id=case["case_id"], follow=id)
    assert "amount" in console.post("/rules/check", when="amount > 1", action="block").text
    console.post(f"/case/list?id={case['case_id']}", list="watched", value=[id])
    [listing] = changes.open()
    changes.approve(BOB, listing.id, listing.digest)
    draft = changes.draft(ANN, Rule("watched", "id IN watched OR score > 0.9", "review"), "")
    console.post(f"/rules/proposal/backtest?id={draft.id}")
    wait_for(lambda: not console.context.background.latest(draft.id).is_running, "the backtest")
    assert "All payments" in console.get("/rules/proposal/backtest", id=draft.id)
    console.post("/models/report", version="1")
    wait_for(lambda: not console.context.background.latest("model 1").is_running, "the report")
    assert "accounts' windows that the version has not seen" in words(console.get("/models/report"))
