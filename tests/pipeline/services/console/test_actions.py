"""Verdicts, retraining requests, promotions and rollbacks made from the console."""

import logging
import re
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from datetime import datetime
from threading import Event, Semaphore
from urllib.parse import urlencode

import numpy as np
import pyarrow as pa
import pytest

from deftstream.pipeline.labels import Subjects
from deftstream.pipeline.lifecycle.monitoring import MatureWindows
from deftstream.pipeline.query import query
from deftstream.pipeline.services.console import backend
from deftstream.streams.errors import StorageError
from deftstream.streams.records import DAY
from tests import plain_client
from tests.rig import DAY as DAY_S, ORIGIN
from tests.support import by_account, config_for, edge, fit, recording_of, register, until


def squeezed(page):
    return re.sub(r">\s+<", "><", page)


@pytest.fixture(autouse=True)
def refreshed_by_hand(monkeypatch):
    monkeypatch.setattr(backend, "_REFRESH_EVERY_S", 3_600)


def test_verdicts_on_a_replay_become_the_truth_that_retraining_uses(rig, open_console, caplog):
    caplog.set_level(logging.INFO, "deftstream.pipeline.services.console")
    rig.replay()
    rig.send(b"<not json>")
    rig.work()
    places = {"kafka": {"bootstrap": rig.cluster.bootstrap}, "stream": {"name": rig.stream}}
    console = open_console(rig.recording, storage={"archive": str(rig.folder)}, **places)
    [alert] = query(
        rig.archive,
        """SELECT * REPLACE (epoch_us(time) AS time) FROM alerts JOIN applied_labels USING (id)
        WHERE label = 1 LIMIT 1""",
    ).to_pylist()

    def truth():
        rig.work()
        console.context.index.refresh()
        latest = MatureWindows.of(rig.archive, rig.config, 20)
        return latest.truth.targets(Subjects.of(pa.Table.from_pylist([alert]))).item()

    def judge(verdict):
        page = console.post(f"/alert/verdict?id={alert['id']}", verdict=verdict).text
        assert f"published to {rig.topics.labels}" in page
        return page.partition("<h1>")[2].partition("</h1>")[0]

    page = console.get("/alert", id=alert["id"])
    assert "a label said fraud" in page and "Withdraw those too?" in page
    assert ">open<" in judge("withdraw") and ">not fraud<" in judge("not_fraud")
    assert truth() == 0
    assert re.findall(
        r"(label|local)\S* (said [a-z ]+|withdrew)", console.get("/alert", **alert)
    ) == [
        ("local", "said not fraud"),
        ("local", "withdrew"),
        ("label", "said fraud"),
    ]
    assert "local at 127.0.0.1: not_fraud" in caplog.text.replace("'", "")
    logged = query(rig.archive, "SELECT action, subject, outcome FROM actions").to_pylist()
    assert [tuple(each.values()) for each in logged] == [
        (verdict, alert["id"], "done") for verdict in ("withdraw", "not_fraud")
    ]
    assert "invalid_json" in console.get("/stream/flow")
    assert "&lt;not json&gt;" in console.get("/stream/rejected")

    assert "has been asked for" in console.post("/models/retrain", reason="<new scam>").text
    assert [each["reason"] for each in rig.read("retrain")] == ["<new scam>"]


def test_shards_that_are_apart_and_a_label_of_the_same_date_as_a_verdict(
    rig, open_console, eager_model
):
    def send(partition, day):
        edges = [edge(f"{partition}-{day}", ORIGIN + day * DAY_S)]
        rig.send(
            *edges, {"watermark": ORIGIN + (day + 1) * DAY_S, "hold": True}, partition=partition
        )

    def label(id, value, day):
        known = {"kind": "edge", "id": id, "label": value, "known_at": ORIGIN + day * DAY_S}
        rig.send(known, topic="labels")

    def verdicts():
        rig.work()
        console.context.index.refresh()
        with console.context.index.transaction() as cursor:
            return {each["id"]: each["label"] for each in cursor.rows("FROM labelled_alerts")}

    point = replace(eager_model.detector.operating_point, threshold=0.0)
    rig.model = replace(eager_model, detector=replace(eager_model.detector, operating_point=point))
    rig.configure(partitions=2, sharding="partition")
    console = open_console(
        rig.recording,
        storage={"archive": str(rig.folder)},
        kafka={"bootstrap": rig.cluster.bootstrap},
        stream={"name": rig.stream},
        window={"sharding": "partition"},
    )
    label("1-14", 1, 16)
    for partition, day in ((0, 13), (1, 14), (1, 17)):
        send(partition, day)
    assert verdicts() == {"0-13": None, "1-14": 1, "1-17": None}

    console.post("/alert/verdict?id=0-13", verdict="fraud")
    assert "2024-01-15" in rig.read("labels")[-1]["known_at"]  # the slower shard's open window
    label("0-13", 0, 14)
    assert verdicts()["0-13"] == 0
    send(0, 18)
    assert verdicts() == {"0-13": 0, "0-18": None, "1-14": 1, "1-17": None}
    assert console.get("/alert", id="1-14").count("a label said") == 1


def test_on_a_live_stream_a_verdict_is_dated_by_the_clock(
    open_console, recording, eager_model, cluster
):
    now = time.time_ns() // 1_000
    shift = (now // DAY - np.max(recording.edges["time"].to_numpy()) // DAY - 1) * DAY
    edges = recording.edges.set_column(
        3, "time", pa.array(recording.edges["time"].to_numpy() + shift)
    )
    live = replace(recording, edges=edges, labels=recording.labels[:0])
    console = open_console(live, eager_model, kafka={"bootstrap": cluster.bootstrap})
    topics, path = (
        console.context.config.topic_names,
        f"/alert/verdict?id={console.alerts[0]['id']}",
    )
    assert "has no topic" in console.post(path, verdict="fraud").text
    cluster.create_topics(topics, 1)
    console.post(path, verdict="fraud")
    [(key, label)] = plain_client.read_all(cluster.bootstrap, topics.labels)
    assert 0 < datetime.fromisoformat(label.pop("known_at")).timestamp() - now / 1e6 < 60
    assert label == {"kind": "edge", "id": key.decode(), "label": 1}

    # With no worker to archive it, another start of the console still shows it.
    with backend.open_context(console.context.home, console.context.config) as context:
        assert "said fraud" in replace(console, context=context).get("/alert", id=key.decode())


def test_fraud_on_an_alert_that_was_cleared_overturns_the_clearance(
    open_console, recording, cluster
):
    accounts = by_account(recording)
    model, config = fit(accounts, config_for(accounts)), config_for(accounts)
    cleared = accounts.labels.set_column(
        2, "label", pa.repeat(pa.scalar(0, pa.int8()), len(accounts.labels))
    )
    cleared = cleared.set_column(3, "known_at", pa.repeat(config.spec.start(18), len(cleared)))
    console = open_console(
        replace(accounts, labels=cleared), model, kafka={"bootstrap": cluster.bootstrap}
    )
    cluster.create_topics(topics := console.context.config.topic_names, 1)
    payers = set(cleared["id"].to_pylist())
    alert = next(each for each in console.alerts if each["window"] < 18 and each["id"] in payers)
    place = {name: alert[name] for name in ("id", "window")}
    assert ">not fraud</span></h1>" in squeezed(console.get("/alert", **place))
    page = console.post(f"/alert/verdict?{urlencode(place)}", verdict="fraud").text
    assert ">fraud</span></h1>" in squeezed(page)
    sent = plain_client.read_all(cluster.bootstrap, topics.labels)
    assert [label["label"] for _, label in sent] == [None, 1]


def test_edges_that_share_an_id_show_their_own_labels(open_console, recording, eager_model):
    point = replace(eager_model.detector.operating_point, threshold=0.0)
    model = replace(eager_model, detector=replace(eager_model.detector, operating_point=point))
    day = config_for(recording).spec.start
    edges = [("x", "a", "b", day(20), 1.0), ("x", "a", "b", day(220), 2.0)]
    reused = recording_of(edges, [("edge", "x", 1, day(210))])
    console = open_console(replace(reused, preset=recording.preset), model)
    old, new = (console.get("/alert", id="x", window=window) for window in (20, 220))
    assert "a label said fraud" in old and ">open<" not in old
    assert "a label said" not in new and ">open<" in new
    page = console.post("/alert/verdict?id=x&window=20", verdict="not_fraud").text
    assert "would take this verdict" in page


@pytest.mark.parametrize(
    ("sections", "cause"),
    [({}, "No broker is running"), ({"topics": {"labels": "chargebacks"}}, "write_named_labels")],
)
def test_a_verdict_that_is_not_published_is_not_shown_as_given(
    open_console, recording, eager_model, sections, cause
):
    console = open_console(until(recording, config_for(recording), 11), eager_model, **sections)
    path = f"/alert/verdict?id={console.alerts[-1]['id']}"
    page = console.post(path, verdict="fraud").text
    assert cause in page and ">open<" in page and "said fraud" not in page
    assert console.post(path, verdict="retrain").status_code == 400
    assert console.post("/alert/verdict?id=none", verdict="fraud").status_code == 404
    assert [each.outcome for each in console.context.metadata_store.actions()] == ["failed"]


def test_promotion_and_rollback_happen_once_and_only_if_they_can_be_logged(
    open_console, recording, eager_model, monkeypatch
):
    console = open_console(recording)
    registry = console.context.registry()
    for champion in ("", "1", "2"):
        console.post("/models/promote", version=register(registry, eager_model), champion=champion)
    assert "no model version 9" in console.post("/models/promote", version="9", champion="3").text
    assert "Version 2 is the champion again" in console.post("/models/rollback", champion="3").text
    assert "Nothing was changed" in console.post("/models/rollback", champion="3").text

    def refuse(_):
        raise StorageError("The archive is full.")

    monkeypatch.setattr(console.context.metadata_store, "save_action", refuse)
    assert "The archive is full" in console.post("/models/rollback", champion="2").text
    assert registry.lineage() == ["1", "2"]


def test_alerts_can_be_worked_while_mlflow_is_away_and_its_password_stays_secret(
    open_console, recording
):
    console = open_console(recording, storage={"mlflow": "nothing://ann:hunter2@127.0.0.1/"})
    assert "No window has closed" in console.get("/")
    page = console.get("/models/versions")
    assert "MLflow failed" in page and "@127.0.0.1" in page
    assert "hunter2" not in page + console.get("/stream/health")


def test_a_mistyped_registry_is_not_made(open_console, recording, tmp_path):
    console = open_console(recording, storage={"mlflow": f"sqlite:///{tmp_path}/mistyped.db"})
    assert "There is no registry at" in console.get("/models/versions")
    assert not (tmp_path / "mistyped.db").exists()


def test_an_mlflow_that_hangs_holds_only_a_few_threads(open_console, recording, monkeypatch):
    console, waiting, release = open_console(recording), Semaphore(0), Event()

    def hang():
        waiting.release()
        release.wait(30)
        raise StorageError("MLflow failed.")

    monkeypatch.setattr(console.context, "registry", hang)
    with ThreadPoolExecutor(6) as pool:
        held = [pool.submit(console.new_client().get, "/models/versions") for _ in range(6)]
        assert all(waiting.acquire(timeout=30) for _ in held)
        refused = console.client.get("/models/versions")
        release.set()
    assert (refused.status_code, refused.headers["Retry-After"]) == (503, "1")
    assert "MLflow failed" in console.get("/models/versions")
