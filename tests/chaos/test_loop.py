"""The whole loop on the real broker, with the worker and the trainer as their commands run."""

import os
import subprocess
import sys
from collections import Counter
from pathlib import Path
from signal import SIGTERM

import pytest
from mlflow import MlflowClient

from deftstream.pipeline.archive import Archive, MetadataStore
from deftstream.pipeline.config import Home
from deftstream.pipeline.lifecycle.monitoring import Monitor
from deftstream.pipeline.lifecycle.retraining import SchedulerState
from deftstream.pipeline.maintenance import Backfill
from deftstream.streams.datasets import Simulation
from deftstream.streams.windowing import NEVER
from tests import plain_client
from tests.chaos.trial import Stream
from tests.chaos.workers import Worker, wait_for
from tests.support import config_of, fit, until

QUICK = {
    "model": {"hidden": 24},
    "train": {"epochs": 8, "learning_rate": 0.005},
    "retrain": {"windows": 16, "start": "champion", "follow_up_every": 12},
    "runtime": {"follow_every": "200ms"},
}


@pytest.mark.long
def test_drift_alarm_job_gate_and_promotion_into_the_running_stream(
    cli, cluster, tmp_path, request
):
    def start(command):
        process = Worker(cli.home, stream.environment, command=command)
        request.addfinalizer(process.kill)
        return process

    def replay(first, stop):
        cli.json("replay", "simulated", "--windows", f"{first}:{stop}")
        worker.says(f"up to window {stop - 1} ")

    def jobs(count):
        wait_for(lambda: len(metadata_store.jobs()) >= count, lambda: trainer.log, 180)
        return metadata_store.jobs()

    cli.json("init", "simulated")
    stream = Stream(Home(cli.home), cluster, tmp_path / "archive", QUICK)
    metadata_store = MetadataStore(stream.archive.store)
    cli.setenv(stream.environment)
    worker = start("worker")
    worker.says("Collecting shard 0")
    replay(0, 33)
    cli.json("train", "--split", "24/8", "--promote")
    worker.says("Committed up to window 32 ")

    # The launderers change their ways in window 40.
    trainer = start("trainer")
    replay(33, 43)
    trainer.says("Training on windows")
    [alarm, *_] = metadata_store.alarms()
    assert 40 <= alarm.window <= 42

    trainer.kill()
    for reason in ("one", "two"):
        plain_client.send(cluster.bootstrap, stream.topics.retrain, [{"reason": reason}, b"junk"])
    trainer = start("trainer")
    again, merged = jobs(2)
    assert {each.kind for each in again.triggers} == {"alarm"}
    # A later window's alarm may have joined them.
    assert [each.reason for each in merged.triggers if each.kind == "request"] == ["one", "two"]
    assert "is running" in cli.refusal("trainer")

    replay(43, 55)
    promoted = jobs(3)[-1]
    assert promoted.outcome == "promoted", promoted
    worker.says(f"Switched shard 0 to model {promoted.version}")
    replay(55, 58)
    assert cli.json("models", "rollback")["replaced"] == promoted.version
    worker.says("Switched shard 0", times=worker.log.count("Switched shard 0") + 1)
    replay(58, 60)
    for process in (worker, trainer):
        process.signal(SIGTERM)
        assert process.wait() == 0, process.log
        assert "Traceback" not in process.log, process.log

    scores = stream.read("scores")
    assert Counter(each["id"] for each in scores) == Counter(str(n + 1) for n in range(60_000))
    pairs = sorted({(each["window"], each["model"]) for each in scores})
    assert [window for window, _ in pairs] == list(range(60))
    assert [window for window, model in pairs if model == promoted.version] == [55, 56, 57]
    assert {each["window"] for each in scores if each["in_sample"]} == set(range(32))
    assert cli.json("verify")["scores"] == 60_000
    quality = {each["window"]: each["pr_auc"] for each in cli.json("quality")["windows"]}
    assert quality[55] > 3 * quality[41]
    assert cli.json("models", "gate", promoted.version)["passed"]

    client = MlflowClient(f"sqlite:///{cli.home}/mlflow/mlflow.db")
    runs = client.search_runs([client.get_experiment_by_name(stream.name).experiment_id])
    assert Counter(run.info.status for run in runs)["KILLED"] == 1

    # A gate that asks for too much makes this job a short one.
    stream.environment["DEFTSTREAM_GATE__MIN_ILLICIT"] = "100000"
    trainer = start("trainer")
    job = cli.json("retrain", "--wait", "--reason", "mine")
    assert (job["outcome"], job["triggers"][0]["reason"]) == ("skipped", "mine")


@pytest.mark.long
def test_mlflow_run(cli, tmp_path):
    cli.json("init", "simulated")
    project = Path(__file__).parents[2] / "mlflow"
    cli.setenv({"MLFLOW_TRACKING_URI": f"sqlite:///{tmp_path}/outer.db"})
    cli.setenv({"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"})
    command = [sys.executable, "-m", "mlflow", "run", project, "--env-manager", "local"]
    subprocess.run([*command, "-P", f"home={cli.home.name}"], check=True, cwd=tmp_path)
    [job] = cli.json("query", "FROM jobs")
    assert (job["outcome"], job["triggers"][0]["reason"]) == ("skipped", "mlflow run")


@pytest.mark.long
def test_false_alarms_on_stationary_streams(tmp_path, seed):
    alarms, windows = [], 0
    for n in range(3):
        world = Simulation(seed=1_000 + 3 * seed + n, days=800).record()
        config = config_of(world.preset, train={"split": "24/8"})
        model, archive = fit(world, config), Archive(str(tmp_path / str(n)), config.axis)
        list(
            Backfill(archive, config, model, alerts=True).run(
                until(world, config, 400), close_all=True
            )
        )
        expected, state = (
            {"1": model.detector.operating_point.validation["pr_auc"]},
            SchedulerState(),
        )
        for report in Monitor(archive, config, expected.get, NEVER).catch_up():
            alarms += state.observe(report, config)
            windows += report.window >= 32
    print(
        f"\n{len(alarms)} alarms in {windows:,} unseen windows: {[each.signal for each in alarms]}"
    )
    assert len(alarms) < windows / 100
