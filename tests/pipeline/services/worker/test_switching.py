"""Models come and go, and the stream does not stop."""

import asyncio
from collections import Counter
from dataclasses import replace
from itertools import groupby

import numpy as np
import pyarrow.compute as pc
import pytest

from deftstream.pipeline.checkpoints import backlog
from deftstream.pipeline.engine import ActiveModels, Engine, ServedModel
from deftstream.pipeline.lifecycle.training import ArchiveTrainingSource
from deftstream.pipeline.maintenance import Verifier
from deftstream.pipeline.query import query
from deftstream.pipeline.sources import encoder_for
from deftstream.streams.errors import ConfigError
from deftstream.streams.kafka import TransactionalProducer
from tests.rig import ORIGIN
from tests.support import config_for, fit, has_scores, scores_of


@pytest.fixture(scope="module")
def second(recording):
    config = config_for(recording, model={"hidden": 24}, train={"split": "4/3", "seed": 1})
    return replace(fit(recording, config), version="2", digest="another")


def models_by_window(rig):
    """Check that every edge has one score that verifies, and that no window has two models."""
    scores = rig.read("scores")
    assert Counter(each["id"] for each in scores) == Counter(rig.recording.edges["id"].to_pylist())
    pairs = sorted({(each["window"], each["model"]) for each in scores})
    assert [window for window, _ in pairs] == list(range(20))
    return [(model, len(list(run))) for model, run in groupby(model for _, model in pairs)]


def verify(rig, *models):
    verifier = Verifier(rig.config, {each.version: each for each in models}.get)
    list(verifier.check(rig.archive, range(100)))
    assert verifier.report.differences == []
    return verifier.report.windows


def test_running_worker_switches_and_switches_back(rig, model, second):
    async def scenario(running):
        for windows, champion in (
            (range(12), second),
            (range(12, 16), model),
            (range(16, 20), model),
        ):
            await asyncio.to_thread(rig.replay, windows)
            await rig.commits(running, lambda last: last.progress.first_open == windows.stop)  # noqa: B023
            rig.active_models.champion = champion
            await rig.commits(running, lambda last: last.scoring.model == champion.version)  # noqa: B023

    rig.active_models = ActiveModels(model)
    rig.work_during(scenario)
    assert models_by_window(rig) == [("1", 12), ("2", 4), ("1", 4)]
    assert verify(rig, model, second) == 20


@pytest.mark.parametrize("committed", [False, True])
def test_crash_in_a_switch(rig, model, second, monkeypatch, committed):
    commit = TransactionalProducer.commit

    async def crash(self, outputs, offsets, checkpoint, packing):
        if committed or b'"model":"2"' not in checkpoint:
            await commit(self, outputs, offsets, checkpoint, packing)
        if b'"model":"2"' in checkpoint:
            raise ZeroDivisionError

    async def scenario(running):
        await rig.commits(running, lambda last: last.progress.first_open == 12)
        rig.active_models.champion = second
        await asyncio.wait([running])

    rig.active_models = ActiveModels(model)
    rig.replay(range(12))
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(TransactionalProducer, "commit", crash)
        rig.work_during(scenario)
    rig.replay(range(12, 20))
    rig.work()
    assert models_by_window(rig) == [("1", 12), ("2", 8)]
    assert verify(rig, model, second) == 20
    [state] = query(rig.archive, 'SELECT state FROM model_states WHERE "window" = 12')["state"]
    assert b"0.spectral" in state.as_py()  # it did not start cold


def test_warmed_model_scores_nearly_as_if_it_had_always_served(recording, model, second):
    config = config_for(recording)
    *earlier, window = [each for each in recording.windows(config.spec) if each.index <= 15]
    always = (
        scores_of(recording, config, second).filter(pc.field("window") == 15)["score"].to_numpy()
    )

    def error(warm):
        engine = Engine(config, ServedModel(model))
        for each in earlier:
            engine.step(each)
        engine.champion = ServedModel(second).warm(engine.samples["v3"] if warm else [])
        return np.abs(engine.step(window).scores["score"].to_numpy() - always).max()

    assert error(warm=True) < error(warm=False) / 3


def test_challenger_is_archived_and_never_published(rig, model, second):
    rig.active_models = ActiveModels(model, challenger=second)
    rig.replay()
    rig.work()
    rig.assert_scored_as_offline()
    shadows = query(rig.archive, 'FROM shadow_scores ORDER BY "window", time, id')
    expected = scores_of(rig.recording, rig.config, second)
    assert shadows["score"] == expected["score"]
    assert (pc.any(expected["alert"]).as_py(), pc.any(shadows["alert"]).as_py()) == (True, False)
    assert {each["model"] for each in rig.read("alerts")} == {"1"}


def test_collected_windows_are_scored_by_the_first_model_through_a_crash(rig, model, monkeypatch):
    commit, sent = TransactionalProducer.commit, []

    async def crash_in_the_second_part(self, outputs, *rest):
        if has_scores(rest[1]) and sent:
            raise ZeroDivisionError
        outputs = list(outputs)
        sent.extend(outputs[0][0].values)
        await commit(self, iter(outputs), *rest)

    async def collect(running):
        for start in range(0, 14, 2):
            await asyncio.to_thread(rig.replay, range(start, start + 2))
            await rig.commits(running, lambda last: last.progress.first_open == start + 2)  # noqa: B023

    rig.configure(sections={"storage": {"retention": "2d"}})  # which must spare them
    rig.active_models = ActiveModels()
    first = rig.recording.edges[:1]
    rig.send({"watermark": ORIGIN, "hold": True}, *encoder_for(rig.config).inputs("edges", first))
    totals = rig.work_during(collect)
    assert (totals.collected, totals.scores, rig.read("windows")) == (14, 0, [])
    assert ArchiveTrainingSource.open(rig.archive, rig.config).span == range(14)

    rig.active_models = ActiveModels(model)
    monkeypatch.setattr(backlog, "_WINDOWS_AT_ONCE", 1)
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(TransactionalProducer, "commit", crash_in_the_second_part)
        rig.work()
    assert 0 < verify(rig, model) == len(sent) // 300 < 14

    rig.configure()
    rig.replay(range(14, 20))
    rig.work()
    rig.assert_scored_as_offline()
    assert verify(rig, model) == 20
    summaries = [(s["window"], s["in_sample"], s["duplicates"]) for s in rig.read("windows")]
    assert summaries == [(n, n < 9, n == 0) for n in range(20)]

    rig.active_models = ActiveModels()
    with pytest.raises(ConfigError, match="was being scored by model version 1"):
        rig.work()
