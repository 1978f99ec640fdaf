"""Jobs, from the archive to the registry."""

from dataclasses import replace

import msgspec
import numpy as np
import pytest
from mlflow import MlflowClient

from deftstream.pipeline.archive import Archive, Trigger
from deftstream.pipeline.lifecycle.monitoring import measure
from deftstream.pipeline.lifecycle.retraining import (
    RetrainingDataset,
    Trainer,
    run_gate,
    simulate_stream,
)
from deftstream.pipeline.lifecycle.retraining.dataset import TooFewLabels
from deftstream.pipeline.lifecycle.retraining.job import (
    JobRunner,
    challenger_under_test,
    conclude_shadow_test,
)
from deftstream.pipeline.query import query
from deftstream.streams.datasets import Simulation
from deftstream.streams.errors import ConfigError, RegistryError
from tests.support import backfill, config_for, fit, last_context, register, until

pytestmark = pytest.mark.slow

REQUEST = [Trigger("request", "A test.")]


def trainer_of(loop):
    return Trainer(loop.home, loop.config, loop.registry)


def windows_of(text):
    return range(*map(int, text.split(":")))


def test_job_records_all_that_it_did_and_promotes_a_better_model(loop, mlflow_uri):
    loop = loop(34)
    job = trainer_of(loop).retrain(REQUEST)
    assert (job.outcome, job.version, loop.registry.aliases()) == (
        "promoted",
        "2",
        {"champion": "2"},
    )
    assert query(
        loop.archive, "SELECT outcome, triggers[1].reason AS reason FROM jobs"
    ).to_pylist() == [{"outcome": "promoted", "reason": "A test."}]

    client = MlflowClient(mlflow_uri)
    run = client.get_run(job.run_id)
    params, tags = run.data.params, loop.registry.versions()[1].tags
    assert (run.info.status, params["trigger"], params["model.hidden"]) == (
        "FINISHED",
        "request",
        "12",
    )
    assert len(params["data_sha256"]) == len(params["code_sha256"]) == 64
    train, validation, gate = (
        windows_of(params[f"windows.{n}"]) for n in ("train", "validation", "gate")
    )
    assert [*train, *validation, *gate] == list(range(14, 34))
    assert loop.registry.champion().metadata.fitted.stop == gate.start
    for start in ("champion", "scratch"):
        assert len(client.get_metric_history(job.run_id, f"{start}/loss")) == 4
    plots = [each.path for each in client.list_artifacts(job.run_id, "plots")]
    assert plots == ["plots/gate.png", "plots/training.png"]
    assert (tags["gate"], tags["gate.champion"], windows_of(tags["gate.windows"])) == (
        "passed",
        "1",
        gate,
    )
    assert float(tags["gate.pr_auc"]) > float(tags["gate.champion_pr_auc"])


def test_start_from_the_champion_begins_further_on_and_leaves_the_champion_alone(loop, mlflow_uri):
    loop = loop(34, train={"epochs": 1, "learning_rate": 0.002}, retrain={"promote": "manual"})
    before, job = loop.registry.champion().digest, trainer_of(loop).retrain(REQUEST)
    metrics = MlflowClient(mlflow_uri).get_run(job.run_id).data.metrics
    assert metrics["champion/loss"] < metrics["scratch/loss"]
    assert (job.outcome, loop.registry.champion().digest) == ("passed", before)


@pytest.mark.parametrize(
    ("days", "sections", "reason"),
    [
        (0, {}, "to judge on from window 9 on, where the models' own windows end: 0 illicit"),
        (11, {}, "to judge on from window 9 on"),
        (30, {"retrain": {"windows": 5}}, "left to validate on"),
        (30, {"gate": {"min_licit": 10**6}}, "[gate] asks for 30 and 1000000, in 3."),
        (30, {"labels": {"mature_after": "21d"}}, "in 0 mature windows"),
    ],
)
def test_too_few_labels_end_a_job_with_the_reason(loop, days, sections, reason):
    loop = loop(days, **sections)
    job = trainer_of(loop).retrain(REQUEST)
    assert (job.outcome, len(loop.registry.versions())) == ("skipped", 1)
    assert reason in job.detail


def test_gate_refuses_shuffled_labels_even_against_a_champion_that_has_failed(
    loop, world, model, tmp_path
):
    loop = loop(50)
    (folder := tmp_path / "dataset").mkdir()
    dataset = RetrainingDataset(loop.archive, loop.config, folder)
    for seed in range(4):
        labels = np.random.default_rng(seed).permutation(world.labels["label"].to_numpy())
        shuffled = replace(world, labels=world.labels.set_column(2, "label", [labels]))
        candidate = fit(shuffled, config_for(world, train={"split": "12/4", "seed": seed}))
        for champion in (model, None):
            result, _ = run_gate(dataset, candidate, champion, loop.config)
            assert not result.passed
            assert (result.champion_pr_auc or 0) < 0.25

    fitted_on_all = replace(
        model, metadata=msgspec.structs.replace(model.metadata, windows=(0, 49))
    )
    with pytest.raises(TooFewLabels, match="from window 49 on"):
        run_gate(dataset, fitted_on_all, model, loop.config)


def test_job_that_kills_its_trainers_is_given_up(loop, monkeypatch):
    def die(self, triggers, on_start):
        raise SystemExit

    loop = loop(0)
    monkeypatch.setattr(JobRunner, "run", die)
    trainer_of(loop).enqueue(REQUEST, {})
    for _ in range(3):
        with pytest.raises(SystemExit):
            trainer_of(loop).step()
    [job] = trainer_of(loop).step()
    assert (job.outcome, job.detail[:21], job.triggers) == (
        "failed",
        "3 trainers died in it",
        REQUEST,
    )
    assert trainer_of(loop).step() == []


def test_candidate_is_promoted_only_once_it_has_won_in_shadow(loop, world):
    retrain = {"shadow_windows": 3, "start": "champion", "every_windows": 28}
    loop = loop(0, retrain=retrain, drift={"alarms": False}, arrival={"enabled": False})
    list(
        simulate_stream(
            until(world, loop.config, 39), loop.home, loop.config, loop.registry, trainer_of(loop)
        )
    )

    first, second = query(loop.archive, "FROM jobs").to_pylist()
    assert [(job["outcome"], job["version"]) for job in (first, second)] == [
        ("shadow", "2"),
        ("promoted", "2"),
    ]
    in_shadow = range(first["window"], second["window"])
    sql = """SELECT model, min("window") AS a, max("window") + 1 AS b, bool_or(alert) AS alerts
        FROM {} GROUP BY 1 ORDER BY 1"""
    assert [
        tuple(row.values()) for row in query(loop.archive, sql.format("shadow_scores")).to_pylist()
    ] == [("2", in_shadow.start, in_shadow.stop, False)]
    assert query(loop.archive, sql.format("scores"))["b"].to_pylist() == [in_shadow.stop, 39]
    assert loop.registry.aliases() == {"champion": "2"}
    assert loop.registry.versions()[1].tags["shadow"] == "passed"
    measured = {(each.model, each.shadow) for each in measure(loop.archive, loop.config, 30).models}
    assert measured == {("1", False), ("2", True), ("2", False)}


def test_champion_that_a_person_chose_meanwhile_is_not_replaced(loop, model):
    loop = loop(0)
    runner = JobRunner(loop.archive, loop.config, loop.registry)
    assert runner.promote(register(loop.registry, model), None, "").outcome == "passed"
    assert loop.registry.aliases() == {"champion": "1"}


def test_error_that_lasts_fails_the_job_and_not_the_trainer(loop, mlflow_uri):
    loop, client = loop(0), MlflowClient(mlflow_uri)
    client.delete_experiment(client.get_experiment_by_name(loop.config.stream.name).experiment_id)
    (trainer := trainer_of(loop)).enqueue(REQUEST, {})
    for _ in range(2):
        with pytest.raises(RegistryError):
            trainer.step()
    [job] = trainer.step()
    assert (job.outcome, "deleted" in job.detail) == ("failed", True)


def test_shadow_test_that_gathers_no_labels_ends(loop, model):
    loop = loop(30, retrain={"shadow_windows": 3})
    loop.registry.challenge(version := register(loop.registry, model))
    runner = JobRunner(loop.archive, loop.config, loop.registry)
    assert challenger_under_test(loop.registry) is None
    loop.registry.tag(version, {"shadow": "pending", "shadow.since": 10})
    assert conclude_shadow_test(runner, challenger_under_test(loop.registry), 29) is None
    assert (
        "Too few labels in shadow"
        in conclude_shadow_test(runner, challenger_under_test(loop.registry), 30).detail
    )
    assert loop.registry.aliases() == {"champion": "1"}


def test_shadow_test_of_a_challenger_that_a_worker_dropped_ends_at_once(loop, model):
    loop = loop(0, retrain={"shadow_windows": 3})
    loop.registry.challenge(version := register(loop.registry, model))
    loop.registry.tag(version, {"shadow": "pending", "shadow.since": 10, "refused": "It broke."})
    runner = JobRunner(loop.archive, loop.config, loop.registry)
    result = conclude_shadow_test(runner, challenger_under_test(loop.registry), 11)
    assert (result.outcome, result.detail[-9:]) == ("failed", "It broke.")
    assert loop.registry.aliases() == {"champion": "1"}


def test_job_learns_from_every_shard_and_one_that_lags_still_alerts(loop, world, mlflow_uri):
    loop = loop(34, train={"epochs": 1}, retrain={"start": "champion"})
    behind = Archive(loop.home.archive_uri(loop.config), loop.config.axis, shard=1)
    backfill(
        behind, until(world, loop.config, 12), loop.config, loop.registry.champion(), close_all=True
    )
    job = trainer_of(loop).retrain(REQUEST)
    assert (
        MlflowClient(mlflow_uri).get_run(job.run_id).data.params["windows.train"].startswith("0:")
    )
    # The job saw windows 0 to 11 of the shard that lags, and 14 onwards of the other. The lagging
    # shard's window 14 would hold other payments.
    later = Simulation(seed=9, days=15, edges_per_day=50).record()
    for source, window, seen in (
        (world, 8, True),
        (world, 11, False),  # its labels had not come
        (world, 12, False),
        (world, 14, True),
        (later, 14, False),
    ):
        context = last_context(until(source, loop.config, window + 1), loop.config)
        in_sample = loop.registry.load(job.version).in_sample(context, shard=int(source is later))
        assert set(in_sample.tolist()) == {seen}


def test_examples_say_which_shard_they_are_of(loop, world, tmp_path):
    loop = loop(3)
    other = Archive(loop.home.archive_uri(loop.config), loop.config.axis, shard=1)
    past = until(world, loop.config, 2)
    backfill(other, past, loop.config, loop.registry.champion(), close_all=True)
    dataset = RetrainingDataset(loop.archive, loop.config, tmp_path)
    assert [each.shard for each in dataset.examples(dataset.windows)] == [0, 0, 0, 1, 1]


def test_retention_must_outlast_maturity(loop):
    loop = loop(0, storage={"retention": "30d"}, labels={"mature_after": "45d"})
    with pytest.raises(ConfigError, match="retention must be longer than"):
        trainer_of(loop)
