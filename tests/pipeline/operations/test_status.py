"""The findings that need no running process. `chaos/test_operations.py` has the others."""

import json
from datetime import UTC, datetime, timedelta

import pytest

from deftstream.pipeline.archive.archive import Archive
from deftstream.pipeline.archive.logbook import JobRecord, Logbook
from deftstream.pipeline.home import Home
from deftstream.pipeline.operations.heartbeat import Heartbeat, beating
from deftstream.pipeline.registry import Registry
from tests.support import backfill, register, until


@pytest.fixture
def home(cli, recording, stream, mlflow_uri):
    cli.setenv({"DEFTSTREAM_STREAM__NAME": stream, "DEFTSTREAM_STORAGE__MLFLOW": mlflow_uri})
    (home := Home(cli.home)).initialise(recording)
    return home


@pytest.fixture
def archive(home):
    return Archive(home.archive_uri(home.config()), home.config().axis)


def finding(cli, part):
    return json.loads(cli.run("status", "--json").out)["parts"][part]


def test_new_home_is_told_what_to_do_on_one_screen(cli, home):
    result = cli.run("status")
    assert result.code == 1
    lines = result.out.splitlines()
    assert len(lines) <= 24
    assert [line.split()[:2] for line in lines if not line.startswith(" ")] == [
        *(["broker", "down"], ["topics", "unknown"], ["worker", "unknown"]),
        *(["archive", "ok"], ["champion", "down"], ["trainer", "warning"]),
    ]
    text = " ".join(result.out.split())
    assert all(f"deftstream {each}" in text for each in ("up", "train [SOURCE]", "trainer"))


def test_missing_topic_is_named_with_whose_it_is(cli, home, cluster, stream):
    cli.setenv({"DEFTSTREAM_KAFKA__BOOTSTRAP": cluster.bootstrap})
    assert finding(cli, "topics")["cure"] == "A worker creates them."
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
        "cure": "Go back: deftstream models rollback",
    }
    cli.setenv({"DEFTSTREAM_WINDOW__LENGTH": "1h"})
    assert "window.length was" in finding(cli, "archive")["detail"]


def test_trainer_is_known_by_its_heartbeat_and_its_last_job(cli, archive):
    logbook, now = Logbook(archive.store), datetime.now(UTC)
    with beating(logbook):
        assert finding(cli, "trainer")["state"] == "ok"
        logbook.add_job(JobRecord("1", now, 0, [], "failed", "No room.\x1b[2J"))
        assert finding(cli, "trainer")["detail"].startswith("Its last job failed. No room.")
        assert "\x1b" not in cli.run("status").out
    assert "None is running" in finding(cli, "trainer")["detail"]
    logbook.write("heartbeat.json", Heartbeat(now - timedelta(minutes=2), "killed", False))
    assert "None is running" in finding(cli, "trainer")["detail"]
