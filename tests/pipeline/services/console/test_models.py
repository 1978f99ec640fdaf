"""The page of models, and the figures behind it: sign-off, reports, and what is in service."""

import re
import socket
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pyarrow.compute as pc
import pytest

from deftstream.pipeline.archive import SERVERS, SHARDS, Sample, ServerState, ShardState
from deftstream.pipeline.lifecycle.monitoring import measure
from deftstream.pipeline.services.console import security
from deftstream.pipeline.services.console.security import Role, User
from deftstream.streams.errors import ConfigError
from tests.chaos.workers import wait_for
from tests.pipeline.services.console.test_rules import words
from tests.support import config_for, register


def test_where_it_is_turned_on_a_promotion_takes_two_people(
    open_console, recording, model, monkeypatch
):
    ann = open_console(recording, gate={"second_person": True})
    registry, form = ann.context.registry(), {"version": "1", "champion": ""}
    monkeypatch.setattr(security, "LOCAL_USER", User("Bob", Role.ADMINISTRATOR))
    bob = replace(ann)
    with pytest.raises(ConfigError, match=r"gate\.second_person"):
        registry.promote(register(registry, model))
    assert "Nobody has asked" in bob.post("/models/promote", **form).text
    ann.post("/models/request", **form)
    assert "somebody else" in ann.post("/models/promote", **form).text and not registry.aliases()
    assert "Approve and promote" in bob.get("/models/versions")
    bob.post("/models/promote", **form)
    assert registry.aliases() == {"champion": "1"}
    report = bob.client.get("/models/report?version=1")
    assert "Bob approved it" in report.text and "as local asked" in report.text
    assert report.headers["Content-Security-Policy"].startswith("sandbox;")

    ann.post("/models/request", version=register(registry, model), champion="1")
    registry.promote(register(registry, model), signed_off="Two others")
    registry.roll_back()
    assert "Nobody has asked" in bob.post("/models/promote", version="2", champion="1").text


def test_a_server_on_another_version_than_the_worker_is_shown(open_console, recording, model):
    console = open_console(recording)
    registry, store = console.context.registry(), console.context.archive.store
    for _ in range(2):
        registry.promote(register(registry, model))
    with SERVERS.beating(store, lambda: {"a": ServerState("1", None, [])}):
        page = console.get("/models/versions")
        assert "A server has yet to switch to version 2" in page and "no version is" not in page
        with SHARDS.beating(store, lambda: {"0": ShardState("2", None, [Sample(0, 0, 0)])}):
            page = words(console.get("/models/serving"))
    assert "scores with version 2" in page and "decides with version 1" in page
    assert "do not all use the same version" in page


def test_an_mlflow_that_hangs_holds_up_only_what_needs_it(open_console, recording, monkeypatch):
    monkeypatch.setenv("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "0")
    with ThreadPoolExecutor(6) as pool, socket.create_server(("127.0.0.1", 0)) as silent:
        uri = f"http://127.0.0.1:{silent.getsockname()[1]}"
        console = open_console(recording, storage={"mlflow": uri})
        waiting = [pool.submit(console.new_client().get, "/models/versions") for _ in range(6)]
        silent.settimeout(60)
        held = [silent.accept()[0] for _ in waiting]
        assert console.client.get("/models/report?version=1").status_code == 503
        for path in ("/models/serving", "/cases", "/rules", "/rules/hits", "/models/jobs"):
            console.get(path)
        console.post("/rules/draft", name="large", when="amount > 5", action="review")
        assert len(console.context.rule_changes.open()) == 1
        for each in held:
            each.close()
    assert all("MLflow failed" in each.result().text for each in waiting)


def test_money_has_a_gap_where_labels_do_and_lists_the_frauds_behind_it(
    open_console, recording, eager_model
):
    config = config_for(recording)
    start, end = config.spec.start(16), config.spec.start(18)
    unlabelled = recording.edges.filter((pc.field("time") >= start) & (pc.field("time") < end))
    labels = recording.labels.filter(~pc.field("id").isin(unlabelled["id"].combine_chunks()))
    console = open_console(replace(recording, labels=labels), eager_model)
    page = console.get("/money/totals")
    assert re.search(r"Not measured yet: \d+ windows of those from 2024-01-17", page)
    assert [path.count("M") for path in re.findall(r'<path d="([^"]*)"', page)] == [2, 2]
    [quality] = measure(console.context.archive, console.context.config).models
    listed = words(console.get("/money/frauds", view="missed"))
    missed = quality.outcomes["missed"].frauds
    assert f"All {quality.illicit} " in listed and f"Missed {missed} " in listed
    console.post("/models/report", version="1")
    wait_for(lambda: not console.context.background.latest("model 1").is_running, "the report")
    assert "that the version has not seen." in console.get("/models/report", version="1")
