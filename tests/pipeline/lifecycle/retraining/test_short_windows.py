"""A stream with a daily and a weekly rhythm, on windows from three hours to five minutes."""

from dataclasses import replace

import numpy as np
import pyarrow.compute as pc
import pytest
from mlflow import MlflowClient

from deftstream.pipeline.archive import Archive, Trigger
from deftstream.pipeline.config import Home
from deftstream.pipeline.lifecycle.monitoring import Monitor, measure
from deftstream.pipeline.lifecycle.registry import Registry
from deftstream.pipeline.lifecycle.retraining import RetrainingDataset, SchedulerState, Trainer
from deftstream.streams.datasets import Simulation
from deftstream.streams.records import DAY
from deftstream.streams.windowing import NEVER
from tests.support import config_for, fit, register, stream_into, until

pytestmark = pytest.mark.slow

FITTED, CHANGE, END = 6, 20, 24  # days


def with_rhythms(recording):
    """Honest payments thin out at night and at the weekend, and laundering does not."""
    time = recording.edges["time"].to_numpy()
    daylight = (1 - np.cos(2 * np.pi * (time % DAY) / DAY)) / 2
    weekend = (time // DAY + 3) % 7 >= 5
    share = (0.15 + 0.85 * daylight) * np.where(weekend, 0.6, 1)
    illicit = recording.labels["label"].to_numpy() == 1
    edges = recording.edges.filter(illicit | (np.random.default_rng(0).random(len(time)) < share))
    labels = recording.labels.filter(pc.is_in(recording.labels["id"], edges["id"].combine_chunks()))
    return replace(recording, edges=edges, labels=labels)


@pytest.fixture(
    scope="module", params=["3h", *(pytest.param(n, marks=pytest.mark.long) for n in ("1h", "5m"))]
)
def streamed(request, tmp_path_factory, mlflow_uri):
    """Returns the home, the config, the archive and the first model."""
    world = with_rhythms(Simulation(days=2 * CHANGE, edges_per_day=6_000).record())
    day = config_for(world, window={"length": request.param}).periods.day
    config = config_for(
        world,
        stream={"name": f"rhythms-{request.param}"},
        window={"length": request.param},
        train={"scorer": "trees", "split": f"{3 * day}/{(FITTED - 3) * day}"},
        trees={"rounds": 60, "learning_rate": 0.2},
        retrain={"max_train_windows": 100},
        storage={"mlflow": mlflow_uri},
    )
    home, model = Home(tmp_path_factory.mktemp("home")), fit(world, config)
    archive = Archive(home.archive_uri(config), config.axis)
    stream_into(archive, until(world, config, END * day), config, model, windows_at_once=day)
    return home, config, archive, model


def test_rhythms_raise_no_alarm_and_a_change_starts_a_job_within_a_day(streamed):
    _, config, archive, model = streamed
    expected = {"1": model.detector.operating_point.validation["pr_auc"]}
    state, day, alarms, jobs = SchedulerState(), config.periods.day, [], []
    for report in Monitor(archive, config, expected.get, NEVER).catch_up():
        alarms += state.observe(report, config)
        if due := state.due(config, has_champion=True):
            jobs.append(state.begin("id", due))
    assert CHANGE * day <= alarms[0].window < (CHANGE + 1) * day, alarms
    assert 1 <= len(jobs) <= 3  # one for each signal at most


@pytest.mark.long
def test_job_spans_days_and_trains_on_a_sample_of_their_windows(streamed, mlflow_uri):
    home, config, _, model = streamed
    registry, day = Registry(home, config), config.periods.day
    registry.promote(register(registry, model))
    job = Trainer(home, config, registry).retrain([Trigger("request")])
    params = MlflowClient(mlflow_uri).get_run(job.run_id).data.params
    train, validation, gate = (
        range(*map(int, params[f"windows.{part}"].split(":")))
        for part in ("train", "validation", "gate")
    )
    assert (train.start, len(validation), len(gate)) == (0, 3 * day, 3 * day)
    seen = [window for window in registry.load(job.version).training_rows.keys if window in train]
    assert len(seen) == 100
    assert len({window // day for window in seen}) >= 15


def test_job_on_a_number_of_windows_keeps_most_of_them_for_training(streamed, tmp_path):
    _, config, archive, _ = streamed
    config = replace(
        config,
        retrain=replace(config.retrain, windows=2 * config.periods.day),
        labels=replace(config.labels, mature_after="3d"),
    )
    dataset = RetrainingDataset(archive, config, tmp_path)
    train, _ = dataset.split_before(dataset.gate_windows([]))
    assert len(dataset.windows) / 2 < len(train) < len(dataset.windows) <= config.retrain.windows


def test_quality_is_by_day_unless_a_number_of_windows_is_given(streamed):
    _, config, archive, _ = streamed
    day = config.periods.day
    days = [each.window / day for each in measure(archive, config).windows]
    assert days == list(range(FITTED, END))
    assert {each.window for each in measure(archive, config, 5).windows} <= {
        END * day - n for n in range(1, 6)
    }
