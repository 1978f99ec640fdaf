"""Several people and processes on one stream, seen in a browser."""

import asyncio
import re
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import replace
from threading import Event

import pytest
from playwright.sync_api import expect

from deftstream.pipeline.lifecycle.registry import watch_registry
from deftstream.pipeline.lifecycle.retraining import Trainer
from tests.pipeline.lifecycle.registry.test_watcher import server as server
from tests.pipeline.services.console.browsing import PHONE
from tests.pipeline.services.console.desk import Desk
from tests.rig import DAY, ORIGIN
from tests.support import config_for, edge, register, stream_into, until

pytestmark = pytest.mark.slow


def signed_in(visit, app, name, path):
    page = visit(app, path)
    page.get_by_label("Your name").fill(name)
    page.get_by_label("Token").fill("sixteen-letters!")
    page.get_by_role("button", name="Sign in").click()
    return page


@pytest.mark.parametrize("button", ["Not fraud", "Withdraw"])
def test_a_stale_page_is_stopped_and_shows_the_colleagues_verdict(desk, visit, button):
    desk.day({"pay": ("a", "b", 100)})
    desk.console.post("/alert/verdict?id=pay", verdict="not_fraud")
    app = replace(desk.console, token="sixteen-letters!").app
    ann, bob = (signed_in(visit, app, name, "/alert?id=pay") for name in ("Ann", "Bob"))
    ann.get_by_role("button", name="Fraud", exact=True).click()
    expect(ann.locator("h1 .tag")).to_have_text("fraud")
    bob.get_by_role("button", name=button).click()
    expect(bob.get_by_role("status")).to_contain_text("Nothing was changed: Ann said fraud")
    expect(bob.locator("h1 .tag")).to_have_text("fraud")
    assert [each["label"] for each in desk.rig.read("labels")] == [0, 1]
    bob.get_by_role("link", name="Alerts", exact=True).click()
    expect(bob.locator(".judged")).to_contain_text("by Ann")


def test_a_case_is_worked_from_the_queue_and_a_note_outlasts_a_sign_in(desk, visit, look):
    desk.day({f"in-{n}": (f"v{n}", "mule", 100 + n) for n in range(4)})
    page = signed_in(visit, replace(desk.console, token="sixteen-letters!").app, "Ann", "/")
    page.get_by_role("link", name="No owner").click()
    page.get_by_role("link", name="C-1").click()
    page.get_by_label("Note").fill("Half a thought")
    page.context.clear_cookies()
    page.get_by_role("button", name="Add note").click()
    page.get_by_label("Your name").fill("Ann")
    page.get_by_label("Token").fill("sixteen-letters!")
    page.get_by_role("button", name="Sign in").click()
    expect(page.get_by_label("Note")).to_have_value("Half a thought")
    page.get_by_role("button", name="Add note").click()
    expect(page.get_by_label("Note")).to_have_value("")
    page.get_by_label("Tick in-2").check()
    page.get_by_role("button", name="All fraud").click()
    expect(page.locator("td.judged .tag")).to_have_text(["fraud", "fraud", "not fraud", "fraud"])
    page.set_viewport_size(PHONE)
    assert "Ann marked it closed" in look(page, "case-on-a-phone")
    page.get_by_role("link", name="Cases", exact=True).click()
    expect(page.locator(".tabs [aria-current]")).to_have_text("No owner 0")


def test_a_refused_verdict_on_a_case_keeps_all_that_was_chosen(desk, visit):
    desk.day({f"in-{n}": (f"v{n}", "mule", 100 + n) for n in range(3)})
    page = visit(desk.console.app, "/case?id=C-1")
    page.get_by_label("Tick in-2").check()
    page.get_by_label("What becomes of the ticked").select_option("nothing")
    page.get_by_label("and close the case").uncheck()
    desk.console.post("/alert/verdict?id=in-0", verdict="fraud")
    page.get_by_role("button", name="All fraud").click()
    expect(page.get_by_role("status")).to_contain_text("Nothing was changed")
    page.get_by_role("button", name="All fraud").click()
    expect(page.locator("td.judged .tag")).to_have_text(["fraud", "fraud", "open"])
    expect(page.locator("h1 .tag")).to_have_text("open")


@contextmanager
def working(rig, home, config):
    """A worker that follows the registry, in a thread."""
    stop = Event()

    async def until_stopped(_):
        await asyncio.to_thread(stop.wait)

    with watch_registry(home, config) as rig.active_models, ThreadPoolExecutor(1) as pool:
        done = pool.submit(rig.work_during, until_stopped)
        try:
            yield
        finally:
            stop.set()
            done.result()


def test_models_shows_what_really_serves_live_from_a_remote_mlflow(
    rig, open_console, server, visit, look
):
    uri, _, stop_mlflow = server
    places = {"kafka": {"bootstrap": rig.cluster.bootstrap}, "stream": {"name": rig.stream}}
    storage = {"archive": str(rig.folder), "mlflow": uri}
    console = open_console(rig.recording, storage=storage, **places)
    context, registry, questions = console.context, console.context.registry(), []
    for _ in range(2):
        registry.promote(register(registry, rig.model))
    page = visit(console.app, "/models")
    page.on("dialog", lambda dialog: questions.append(dialog.message))
    serving = page.locator("tr", has=page.get_by_text("serving", exact=True)).locator("th")
    assert "no version is serving" in look(page, "no-worker")
    assert page.get_by_role("link", name="model", exact=True).first.get_attribute("href") == (
        f"{uri}/#/models/{rig.stream}/versions/2"
    )
    rig.send(edge("pay", ORIGIN))
    with working(rig, context.home, context.config):
        expect(serving).to_have_text(["2"])
        page.get_by_role("button", name="Roll back").click()
        expect(serving).to_have_text(["1"])
    assert questions == ["Replace version 2 with version 1?"]
    expect(serving).to_have_count(0)
    stop_mlflow()
    page.get_by_role("link", name="Cases").click()
    assert "No case yet" in look(page, "without-mlflow")


def test_each_shard_has_cases_of_its_own(rig, open_console, visit, look):
    rig.configure(partitions=2, sharding="partition")
    desk = Desk(rig, open_console, window={"sharding": "partition"})
    for shard in (0, 1):
        payment = edge(f"pay-{shard}", ORIGIN, amount=100 + shard)
        rig.send(payment, {"watermark": ORIGIN + DAY, "hold": True}, partition=shard)
    desk.work()
    page = visit(desk.console.app)
    expect(page.locator("tbody th")).to_have_text(["C1-1", "C0-1"])
    page.get_by_role("link", name="C1-1").click()
    page.get_by_label("Alert to move in").fill("pay-0")
    page.get_by_role("button", name="Move it into this case").click()
    page.get_by_role("button", name="All fraud").click()
    expect(page.locator("td.judged .tag")).to_have_text(["fraud", "fraud"])
    page.goto("/search?q=a")
    assert {"pay-0", "pay-1"} <= set(look(page, "search").split())
    page.goto("/stream")
    assert "2 edges" in look(page, "stream")


def test_stream_says_what_has_no_labels_yet_and_is_readable_on_a_phone(
    open_console, recording, eager_model, visit, look
):
    known = until(recording, config_for(recording), 16).labels
    page = visit(open_console(replace(recording, labels=known), eager_model).app, "/stream")
    page.set_viewport_size(PHONE)
    assert re.search(r"Not measured yet: .* to 2024-01-20", look(page, "stream-on-a-phone"))
    heights = page.locator(".chart text:visible").evaluate_all(
        "all => all.map(each => each.getBoundingClientRect().height)"
    )
    assert len(heights) > 20 and min(heights) >= 11


def test_a_trainers_drift_alarm_shows_on_stream(open_console, recording, eager_model, visit, look):
    console = open_console(recording, retrain={"on_alarm": False})
    context, registry = console.context, console.context.registry()
    point = replace(eager_model.detector.operating_point, threshold=0.0)
    flooding = replace(eager_model, detector=replace(eager_model.detector, operating_point=point))
    trainer, page = Trainer(context.home, context.config, registry), visit(console.app, "/stream")
    assert "The trainer has raised none" in look(page, "before")
    for day, model in ((17, eager_model), (20, flooding)):
        registry.promote(register(registry, model))
        days = until(recording, context.config, day)
        stream_into(context.archive, days, context.config, registry.champion())
        trainer.step()
    alarm = context.metadata_store.alarms()[-1]
    expect(page.get_by_role("cell", name=alarm.detail)).to_be_visible()
    assert (alarm.signal, alarm.model) == ("alert_rate", "2")
    expect(page.locator("line.alarm title").last).to_have_text(alarm.detail)
