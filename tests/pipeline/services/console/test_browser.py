"""The pages of alerts, the stream and the models, in a browser."""

from dataclasses import replace
from datetime import UTC, datetime

import pyarrow.compute as pc
import pytest
from playwright.sync_api import expect

from deftstream.pipeline.archive import TRAINERS, Alarm, JobRecord, Trigger
from deftstream.pipeline.lifecycle.retraining import Attempt, GateResult, SchedulerState
from tests import plain_client
from tests.pipeline.services.console.browsing import HOSTILE, LAPTOP, PHONE, serving
from tests.support import config_for, register, until

pytestmark = pytest.mark.slow


def test_an_empty_stream_says_what_to_do_on_every_page(open_console, recording, visit, look):
    page = visit(open_console(recording).app)
    assert "once deftstream worker has scored one" in look(page, "alerts")
    for name, hint in (("Cases", "No case yet"), ("Rules", "rules.toml"), ("Money", "No fraud")):
        page.get_by_role("link", name=name, exact=True).click()
        assert hint in look(page, name)
    page.get_by_role("link", name="Stream", exact=True).click()
    text = look(page, "stream")
    assert (
        "Run `deftstream up`" in text
        and "No window has been scored by a model with filters" in text
    )
    page.get_by_role("link", name="Models").click()
    assert "None yet. Train one" in look(page, "models")
    expect(page.get_by_role("button", name="Roll back")).to_be_disabled()


def test_an_analysts_day_among_hostile_ids(
    open_console, recording, eager_model, cluster, visit, look
):
    def disguised(rows, *names):
        for name in names:
            ids = pc.binary_join_element_wise(rows[name], HOSTILE, "")
            rows = rows.set_column(rows.column_names.index(name), name, ids)
        return rows

    known = until(recording, config_for(recording), 15).labels
    hostile = replace(
        recording,
        edges=disguised(recording.edges, "id", "src", "dst"),
        labels=disguised(known, "id"),
    )
    console = open_console(hostile, eager_model, kafka={"bootstrap": cluster.bootstrap})
    context, topics = console.context, console.context.config.topic_names
    cluster.create_topics(topics, 1)
    page = visit(replace(console, token="sixteen-letters!").app)
    look(page, "sign-in")
    page.get_by_label("Your name").fill(HOSTILE)
    page.get_by_label("Token").fill("sixteen-letters!")
    page.get_by_role("button", name="Sign in").click()
    assert "To work" in look(page, "cases")
    page.locator("tbody th a").first.click()
    look(page, "case")
    page.get_by_label("Note").fill(HOSTILE)
    page.get_by_role("button", name="Add note").click()
    page.get_by_role("link", name="Follow", exact=True).first.click()
    assert "Following" in look(page, "case-followed")
    page.get_by_role("link", name="Printable page").click()
    look(page, "case-printable")
    assert page.locator("blockquote").text_content() == HOSTILE
    expect(page.locator("main img")).to_have_count(0)
    page.goto("/alerts")
    assert f"All {len(console.alerts)}" in look(page, "alerts")

    between_two = (a for a in console.alerts if a["window"] >= 15 and a["src"] != a["dst"])
    alert = max(between_two, key=lambda a: a["score"])
    page.get_by_role("link", name="Open").click()
    page.get_by_label("Search").fill(alert["dst"])
    page.get_by_role("button", name="Apply").click()
    page.get_by_title(alert["id"], exact=True).click()
    text = look(page, "alert")
    assert all(each["text"] in text for each in alert["reasons"]) and "Score without it" in text
    assert page.locator("h1 bdi").text_content() == alert["id"]
    assert set(page.locator(".party title").all_text_contents()) == {alert["src"], alert["dst"]}
    expect(page.locator(".payment.subject")).to_have_count(1)
    expect(page.locator("main img")).to_have_count(0)
    page.set_viewport_size(PHONE)
    look(page, "alert-on-a-phone")
    page.set_viewport_size(LAPTOP)

    page.get_by_role("button", name="Fraud", exact=True).click()
    expect(page.locator("h1 .tag")).to_have_text("fraud")
    [label] = plain_client.values(cluster.bootstrap, topics.labels)
    assert (label["id"], label["label"]) == (alert["id"], 1)
    page.get_by_role("link", name="Next open alert").click()
    expect(page.locator("h1 .tag")).to_have_text("open")

    context.metadata_store.add_alarm(Alarm(0, 12, "1", "alert_rate", HOSTILE))
    page.goto("/stream")
    assert "PR-AUC" in look(page, "stream")
    expect(page.locator("line.alarm title").first).to_have_text(HOSTILE)
    curve, shown = page.locator(".shown").first, page.locator("output")
    last = curve.get_attribute("d")
    page.get_by_role("slider").fill("3")
    expect(shown).to_have_text("2024-01-04, window 3, version 1")
    assert curve.get_attribute("d") != last
    page.get_by_role("button", name="Play").click()
    expect(shown).to_contain_text("window 19")

    registry = context.registry()
    verdict = GateResult(False, "9:12", 30, 900, 0.1234, "1", 0.5, 0.03, 0.06, 0.2, 0.9, True)
    registry.tag(register(registry, eager_model), verdict.tags("gate"))
    triggers = [Trigger("request", HOSTILE)]
    context.metadata_store.add_job(
        JobRecord("1", datetime.now(UTC), 3, triggers, "refused", HOSTILE, "2")
    )
    page.goto("/models")
    for button, champion in (("Promote", "2"), ("Roll back", "1")):
        page.get_by_role("button", name=button).click()
        expect(page.get_by_role("status")).to_contain_text(f"Version {champion} is the champion")
        assert registry.aliases()["champion"] == champion
    assert "refused PR-AUC 0.1234 on windows 9:12, against 0.5000 for version 1" in look(
        page, "models"
    )
    link = page.get_by_role("link", name="run", exact=True).last.get_attribute("href")
    assert link.endswith(
        f"/experiments/{registry.experiment_id()}/runs/{registry.versions()[0].run_id}"
    )
    assert {each.who for each in context.metadata_store.actions()} == {HOSTILE}


def test_a_job_is_followed_to_its_end_without_a_reload(open_console, recording, visit, look):
    console, triggers = open_console(recording), [Trigger("request", "A new scam.")]
    metadata_store, page = console.context.metadata_store, visit(console.app)
    SchedulerState(attempt=Attempt("1", triggers), pending=[Trigger("alarm")]).save(metadata_store)
    page.goto("/models")
    outcomes = page.locator("[data-load] .tag")
    expect(outcomes).to_have_text(["waiting", "interrupted"])
    with TRAINERS.beating(console.context.archive.store, lambda: {"trainer": ""}):
        expect(outcomes).to_have_text(["waiting", "running"])
        assert "A new scam." in look(page, "models")
        metadata_store.add_job(JobRecord("1", datetime.now(UTC), 3, triggers, "passed", "", "2"))
        SchedulerState().save(metadata_store)
        expect(outcomes).to_have_text(["passed"])


def test_a_page_of_another_site_cannot_press_a_button(open_console, recording, browser):
    console = open_console(recording)

    def other_site(environ, start_response):
        start_response("200 OK", [("Content-Type", "text/html")])
        fields = f'<input name="key" value="{key}"><button>Win</button>'
        return [f'<form method="post" action="{url}/models/retrain">{fields}</form>'.encode()]

    with serving(console.app) as url, serving(other_site) as other, browser.new_page() as page:
        page.goto(f"{url}/models")
        key = page.locator("[name=key]").first.input_value()  # even if it had that
        page.goto(other)
        page.get_by_role("button").click()
        expect(page.get_by_role("alert")).to_contain_text("came from another site")
    assert console.context.metadata_store.actions() == []
