"""`chaos/test_operations.py` has more, with workers and a trainer in processes of their own."""

import asyncio
import json
from dataclasses import replace
from datetime import UTC, datetime

import pytest

from deftstream.pipeline.archive import TRAINERS, Archive, Heartbeat, JobRecord, MetadataStore
from deftstream.pipeline.config import Home
from deftstream.pipeline.lifecycle.registry import Registry
from deftstream.pipeline.lifecycle.retraining import Attempt, SchedulerState
from deftstream.pipeline.services.operations import status
from deftstream.pipeline.sources import initialise
from tests.rig import DAY, ORIGIN, at
from tests.support import backfill, register, until


@pytest.fixture
def home(cli, recording, stream, mlflow_uri):
    cli.setenv({"DEFTSTREAM_STREAM__NAME": stream, "DEFTSTREAM_STORAGE__MLFLOW": mlflow_uri})
    initialise((home := Home(cli.home)), recording)
    return home


@pytest.fixture
def archive(home):
    return Archive(home.archive_uri(home.config()), home.config().axis)


def finding(cli, part):
    return json.loads(cli.run("status", "--json").out)["parts"][part]


def test_new_home_is_told_what_to_do_on_one_screen(cli):
    cli.json("init", "simulated")
    result = cli.run("status")
    assert [path.name for path in cli.home.iterdir()] == ["deftstream.toml"]
    assert result.code == 1
    lines = result.out.splitlines()
    assert len(lines) <= 24
    assert [line.split()[:2] for line in lines if not line.startswith(" ")] == [
        *(["broker", "down"], ["topics", "unknown"], ["archive", "ok"]),
        *(["worker", "unknown"], ["champion", "down"], ["trainer", "warning"]),
        ["durability", "unknown"],
    ]
    text = " ".join(result.out.split())
    assert all(f"deftstream {each}" in text for each in ("up", "train [SOURCE]", "trainer"))


def test_missing_topic_is_named_with_whose_it_is(cli, home, cluster, stream):
    cli.setenv({"DEFTSTREAM_KAFKA__BOOTSTRAP": cluster.bootstrap})
    assert finding(cli, "topics")["remedy"] == "A worker creates them."
    cli.setenv({"DEFTSTREAM_TOPICS__EDGES": "misspelt"})
    assert finding(cli, "topics")["detail"] == "There is no misspelt."


def test_champion_that_is_not_served_is_told_from_one_that_was_refused(
    cli, home, archive, recording, model
):
    config = home.config()
    registry = Registry(home, config)
    registry.promote(register(registry, model))
    backfill(archive, until(recording, config, 2), config, registry.champion())
    assert finding(cli, "champion")["state"] == "ok"
    assert "window is 0, which ended at 2024-01-02T00" in finding(cli, "archive")["detail"]
    registry.promote(register(registry, model))
    assert "last commit was by 1" in finding(cli, "champion")["detail"]
    registry.tag("2", {"refused": "It is damaged."})
    assert finding(cli, "champion") == {
        "state": "down",
        "detail": "A worker refused version 2. It is damaged.",
        "remedy": "Go back: deftstream models rollback",
    }
    cli.setenv({"DEFTSTREAM_WINDOW__LENGTH": "1h"})
    assert "window.length was" in finding(cli, "archive")["detail"]


def test_a_shard_that_no_worker_will_read_is_named(cli, home, archive, cluster, recording, model):
    cli.setenv({"DEFTSTREAM_KAFKA__BOOTSTRAP": cluster.bootstrap})
    cli.setenv({"DEFTSTREAM_WINDOW__SHARDING": "partition"})
    cluster.create_topics((config := home.config()).topic_names, 2)
    for shard, state in ((1, "ok"), (2, "warning")):
        backfill(archive.for_shard(shard), until(recording, config, 2), config, model)
        assert finding(cli, "archive")["state"] == state
    assert "holds shard 2" in finding(cli, "archive")["detail"]


def test_trainer_is_known_by_its_heartbeat_and_its_last_job(cli, archive):
    metadata_store, now = MetadataStore(archive.store), datetime.now(UTC)
    with TRAINERS.beating(archive.store, lambda: {"trainer": "MLflow is away."}):
        assert finding(cli, "trainer")["detail"] == "It keeps failing. MLflow is away."
    with TRAINERS.beating(archive.store, lambda: {"trainer": ""}):
        assert finding(cli, "trainer")["state"] == "ok"
        metadata_store.add_job(JobRecord("1", now, 0, [], "failed", "No room.\x1b[2J"))
        assert finding(cli, "trainer")["detail"].startswith("Its last job failed. No room.")
        assert "\x1b" not in cli.run("status").out
        SchedulerState(attempt=Attempt("2", [])).save(metadata_store)
        assert "in the middle of a job" in finding(cli, "trainer")["detail"]
    assert "None is running" in finding(cli, "trainer")["detail"]
    killed = Heartbeat("killed", now.timestamp() - 120, "", TRAINERS.alive_for_s)
    metadata_store.write("heartbeats/trainer/trainer.json", killed)
    assert "None is running" in finding(cli, "trainer")["detail"]


def test_running_worker_does_not_hide_a_hold_or_an_archive_that_is_elsewhere(
    rig, tmp_path, monkeypatch
):
    def examine(folder):
        kafka = replace(rig.config.kafka, bootstrap=rig.cluster.bootstrap)
        storage = replace(rig.config.storage, archive=str(folder))
        return status.examine(Home(tmp_path), replace(rig.config, kafka=kafka, storage=storage))

    async def scenario(running):
        await rig.commits(running, lambda last: "scores" in last.tables)
        assert (await asyncio.to_thread(examine, rig.folder))["worker"].state == "ok"
        monkeypatch.setattr(status, "_BEHIND_S", 0)
        assert "with `hold`" in (await asyncio.to_thread(examine, rig.folder))["worker"].detail

    rig.send({"watermark": ORIGIN, "hold": True}, *at(1, DAY + 1))
    rig.work_during(scenario)
    assert examine(tmp_path / "misspelt")["archive"].remedy == "Check storage.archive."
