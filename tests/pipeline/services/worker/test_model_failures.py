"""A challenger or a new champion that fails is dropped, and the champion's scores are unchanged."""

import asyncio
from collections import Counter
from dataclasses import replace

import numpy as np
import pytest

from deftstream.pipeline.checkpoints import ArchiveReplay
from deftstream.pipeline.config import Home
from deftstream.pipeline.engine import ActiveModels, Engine, Model, ServedModel
from deftstream.pipeline.features import PaperFeatures
from deftstream.pipeline.lifecycle.registry import Registry, watch_registry
from deftstream.pipeline.query import query
from deftstream.pipeline.services.operations import Metrics, status
from deftstream.pipeline.state.memory import GraphMemory
from deftstream.streams.errors import StorageError
from tests.rig import DAY, ORIGIN, at
from tests.support import config_for, fit, register


class FaultyScorer:
    """Passes the results of one of a scorer's methods through `fault`, after `sound` calls."""

    def __init__(self, scorer, method, fault, sound):
        self._scorer, self._method, self._fault, self._sound = scorer, method, fault, sound
        self.faults = 0

    def __getattr__(self, name):
        return self._call if name == self._method else getattr(self._scorer, name)

    def _call(self, *arguments):
        result = getattr(self._scorer, self._method)(*arguments)
        self._sound -= 1
        if self._sound >= 0:
            return result
        self.faults += 1
        return self._fault(result)


def faulty(model, method, fault, sound=0):
    scorer = FaultyScorer(model.detector.scorer, method, fault, sound)
    return replace(model, detector=replace(model.detector, scorer=scorer), version="2")


def crash(*_):
    raise ZeroDivisionError("A test.")


def nan_state(state):
    return {name: tensor * np.nan for name, tensor in state.items()}


SCORING_FAULTS = {
    "an exception": crash,
    "scores that are not numbers": lambda result: (result[0] * np.nan, result[1]),
    "too few scores": lambda result: (result[0][1:], result[1]),
    "a state that is not numbers": lambda result: (result[0], nan_state(result[1])),
}


@pytest.fixture(scope="module")
def paper_model(recording):
    """Its feature set is not `model`'s, and keeps no state for pairs."""
    sections = {"train": {"scorer": "trees"}, "trees": {"rounds": 5}}
    config = config_for(recording, history={"features": "paper"}, **sections)
    return Model.load(fit(recording, config).files(), "3", config_for(recording))


def failures(metrics, role):
    return metrics.registry.get_sample_value("deftstream_model_failures_total", {"role": role})


def step_beside_a_twin(recording, config, champion, engine):
    """Check that `engine` gives what an engine with no challenger does. Return its results."""
    twin, results = Engine(config, ServedModel(champion)), []
    for window in list(recording.windows(config.spec))[:4]:
        result, expected = engine.step(window), twin.step(window)
        assert (result.scores, result.alerts) == (expected.scores, expected.alerts)
        samples = (each.samples[champion.feature_set][-1].x for each in (engine, twin))
        np.testing.assert_array_equal(*samples)
        results.append(result)
    assert engine.challenger is None
    return results


@pytest.mark.parametrize("fault", SCORING_FAULTS)
def test_challenger_that_fails_in_the_middle_of_a_window_leaves_nothing_of_it(
    recording, model, fault
):
    config = config_for(recording, window={"max_edges": 100})
    engine = Engine(config, ServedModel(model))
    parts = Engine(config).step(next(recording.windows(config.spec))).summary.parts
    assert parts > 2
    challenger = faulty(model, "logits", SCORING_FAULTS[fault], sound=parts + 1)
    engine.challenger = ServedModel(challenger, alerts=False)
    results = step_beside_a_twin(recording, config, model, engine)
    assert [len(each.shadow_scores) for each in results] == [300, 0, 0, 0]
    assert [bool(each.challenger_failure) for each in results] == [False, True, False, False]


def test_challenger_whose_features_fail_is_dropped(recording, model, paper_model, monkeypatch):
    monkeypatch.setattr(PaperFeatures, "compute", crash)
    engine = Engine(config := config_for(recording), ServedModel(model))
    engine.challenger = ServedModel(paper_model, alerts=False)
    first, *_ = step_beside_a_twin(recording, config, model, engine)
    assert "ZeroDivisionError: A test." in str(first.challenger_failure)


@pytest.mark.parametrize("method", ["read", "update"])
def test_state_that_only_the_challenger_reads_fails_with_it(
    recording, model, paper_model, monkeypatch, method
):
    monkeypatch.setattr(GraphMemory, method, crash)
    engine = Engine(config := config_for(recording), ServedModel(paper_model))
    engine.history.components["memory"] = GraphMemory(config.history_config)
    engine.challenger = ServedModel(model, alerts=False)
    first, *_ = step_beside_a_twin(recording, config, paper_model, engine)
    assert "ZeroDivisionError: A test." in str(first.challenger_failure)
    assert list(engine.history.components) == ["accounts"]
    with pytest.raises(ZeroDivisionError):  # the champion cannot do without its own
        Engine(config, ServedModel(model)).step(next(recording.windows(config.spec)))


def test_champion_that_fails_on_a_window_is_not_passed_over(recording, model):
    engine = Engine(config := config_for(recording), ServedModel(faulty(model, "logits", crash)))
    engine.challenger = ServedModel(model, alerts=False)
    with pytest.raises(ZeroDivisionError):
        engine.step(next(recording.windows(config.spec)))


def test_worker_drops_models_that_fail_as_it_runs(rig, model, paper_model, monkeypatch, caplog):
    candidates = [
        ("challenger", faulty(model, "logits", crash, sound=2)),
        ("challenger", replace(faulty(model, "evolve", crash), version="4")),
        ("champion", replace(faulty(model, "evolve", crash), version="5")),
        ("champion", replace(faulty(model, "evolve", nan_state), version="6")),
        (
            "champion",
            replace(
                faulty(model, "logits", SCORING_FAULTS["scores that are not numbers"]), version="7"
            ),
        ),
        ("champion", paper_model),
    ]

    async def logged(running, text):
        await rig.commits(running, lambda _: text in caplog.text)

    async def scenario(running):
        await asyncio.to_thread(rig.replay, range(2))
        await rig.commits(running, lambda last: last.progress.first_open == 2)
        for n, (role, candidate) in enumerate(candidates, 1):
            setattr(rig.active_models, role, candidate)
            if n == 1:
                await logged(running, "in shadow")
            await asyncio.to_thread(rig.replay, range(2 * n, 2 * n + 2))
            await logged(running, f"Dropped model version {candidate.version}")
        rig.active_models.champion = replace(model)  # a rollback loads it again
        await asyncio.to_thread(rig.replay, range(14, 20))
        await rig.commits(running, lambda last: last.progress.first_open == 20)

    caplog.set_level("INFO", "deftstream")
    monkeypatch.setattr(PaperFeatures, "compute", crash)
    rig.active_models, metrics = ActiveModels(model), Metrics()
    rig.work_during(scenario, metrics=metrics)
    rig.assert_scored_as_offline()
    assert {each["model"] for each in rig.read("scores")} == {"1"}
    assert len(query(rig.archive, "FROM shadow_scores")) == 300
    assert (failures(metrics, "challenger"), failures(metrics, "champion")) == (2, 4)
    assert [each.detector.scorer.faults for _, each in candidates[:3]] == [1, 1, 1]


def test_failures_at_a_start_are_reported_and_the_last_champion_serves(
    rig, model, mlflow_uri, tmp_path, monkeypatch
):
    def load(files, version, config, load=Model.load):
        loaded = load(files, version, config)
        if version == "1":
            return loaded
        return replace(faulty(loaded, "evolve", crash), version=version)

    def work(windows):
        rig.replay(windows)
        with watch_registry(home, rig.config) as rig.active_models:
            rig.work()
        return status.examine(home, rig.config)["champion"]

    storage = {"mlflow": mlflow_uri, "archive": str(rig.folder)}
    rig.configure(sections={"storage": storage, "runtime": {"follow_every": "1h"}})
    registry = Registry(home := Home(tmp_path / "home"), rig.config)
    for _ in range(3):
        register(registry, model)
    monkeypatch.setattr(Model, "load", load)
    registry.promote("1")
    assert work(range(6)).state == "ok"

    registry.challenge("2")
    finding = work(range(6, 12))
    assert (finding.state, finding.remedy[-18:]) == ("warning", "models shadow none")
    assert "version 2" in finding.detail and "ZeroDivisionError: A test." in finding.detail

    registry.promote("3")
    finding = work(range(12, 20))
    assert (finding.state, finding.remedy) == ("down", "Go back: deftstream models rollback")
    assert ["refused" in each.tags for each in registry.versions()] == [False, True, True]
    rig.assert_scored_as_offline()

    monkeypatch.setattr(Registry, "aliases", crash)  # the cache holds the model that serves
    with watch_registry(home, rig.config) as restarted:
        assert restarted.champion.version == "1"


def test_failed_challenger_is_dropped_from_every_shard(rig, model):
    challenger, metrics = faulty(model, "logits", crash), Metrics()
    rig.configure(partitions=2, sharding="partition")
    rig.active_models = ActiveModels(model, challenger)
    for partition in range(2):
        rig.send(*at(1, DAY), {"watermark": ORIGIN + 2 * DAY}, partition=partition)
    rig.work(metrics=metrics)
    assert Counter(each["shard"] for each in rig.read("scores")) == {0: 2, 1: 2}
    assert (challenger.detector.scorer.faults, failures(metrics, "challenger")) == (1, 1)


def test_storage_error_is_not_blamed_on_the_model(rig, model, paper_model, monkeypatch):
    def unreadable(self):
        raise StorageError("The disk is gone.")

    rig.replay(range(2))
    rig.work()
    # Recovery's own replay makes no contexts, so only the challenger's fails.
    monkeypatch.setattr(ArchiveReplay, "contexts", unreadable)
    rig.active_models = ActiveModels(model, paper_model)
    with pytest.raises(StorageError, match="The disk is gone"):
        rig.work()
    assert rig.active_models.failures == {}
