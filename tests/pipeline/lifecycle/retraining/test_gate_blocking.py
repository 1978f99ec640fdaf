"""Blocking through a retraining: its target, its figures, and the gate's tests of it."""

from dataclasses import replace

import numpy as np
import pytest

from deftstream.models.core import OperatingPoint, Targets
from deftstream.pipeline.archive import Trigger
from deftstream.pipeline.lifecycle.monitoring import LabelledScores
from deftstream.pipeline.lifecycle.retraining import (
    GateResult,
    Trainer,
    lost_blocking,
    with_targets,
)
from deftstream.pipeline.lifecycle.retraining.gate import ScoredBy, with_blocking
from deftstream.pipeline.lifecycle.retraining.thresholds import standing_targets
from tests.support import backfill, config_for, config_of, fit, register, scores_of, until

pytestmark = pytest.mark.slow

PASSED = GateResult(True, "0:3", 200, 1_800, 0.9, "1", 0.8, 0.1, 0.2, 1, 0.9, True)


def test_a_retraining_that_cannot_reach_the_precision_does_not_switch_blocking_off(loop, world):
    loop = loop(0, gate={"confidence": 0.01})
    model = fit(world, config_for(world, train={"split": "12/4", "scorer": "trees"}))
    champion = with_targets(model, {"block": "precision=0.9"}, ["close"], loop.config)
    loop.registry.promote(register(loop.registry, champion))
    labels = world.labels["label"].to_numpy()
    half_reported = labels * (np.arange(len(labels)) % 2).astype(labels.dtype)
    world = replace(world, labels=world.labels.set_column(2, "label", [half_reported]))
    backfill(
        loop.archive,
        until(world, loop.config, 34),
        loop.config,
        loop.registry.champion(),
        close_all=True,
    )

    job = Trainer(loop.home, loop.config, loop.registry).retrain([Trigger("request", "A test.")])
    assert (job.outcome, loop.registry.aliases()) == ("refused", {"champion": "2"})
    assert 'switch blocking off: version 2 blocks for "precision=0.9" at close' in job.detail
    # If a person promotes it all the same, its successor tries for the precision again.
    refused = loop.registry.load(job.version)
    assert refused.detector.operating_point.block_threshold is None
    assert standing_targets(refused, "close", loop.config).block == "precision=0.9"


def test_only_the_settings_that_changed_replace_the_champions_targets(recording, model):
    before = config_for(recording, train={"block": "score=0.5"})
    champion = with_targets(model, {"block": "score=0.9"}, ["close"], before)

    costs = config_for(recording, train={"block": "score=0.5", "review_cost": 4})
    assert standing_targets(champion, "close", costs) == Targets(block="score=0.9", review_cost=4)
    assert "switch blocking off" in lost_blocking(model, champion, costs)
    assert lost_blocking(model, champion, config_for(recording, train={"block": "never"})) == ""


def blocking(target, frauds, licit):
    """A model that blocks so many of 200 frauds, and of 1,800 licit rows."""
    n = np.arange(2_000)
    scores = np.where((n < frauds) | (n >= 2_000 - licit), 0.95, 0.1)
    point = OperatingPoint(1, 0, 0.5, {}, 0.9, Targets(block=target))
    return ScoredBy(point, LabelledScores.of((n < 200).astype(np.int8), scores, scores > 0.5))


@pytest.mark.parametrize(
    ("candidate", "champion", "refusal"),
    [
        (("precision=0.9", 100, 12), ("precision=0.9", 90, 5), ""),
        (("precision=0.9", 100, 40), ("precision=0.9", 90, 5), "short of a precision of 0.9"),
        (("precision=0.9", 100, 40), None, "short of a precision of 0.9"),
        (("precision=0.9", 100, 40), ("precision=0.9", 100, 90), ""),
        (("precision=0.9", 0, 0), ("precision=0.9", 90, 5), "plainly worse"),
        (("precision=0.9", 30, 0), ("precision=0.9", 150, 90), ""),
        (("precision=0.99", 30, 0), ("precision=0.9", 90, 5), ""),
        (("score=0.9", 100, 300), ("score=0.9", 100, 10), "plainly worse"),
    ],
)
def test_blocks_must_keep_their_precision_and_not_fall_behind_the_champions(
    candidate, champion, refusal
):
    theirs = champion and blocking(*champion)
    result = with_blocking(PASSED, "arrival", blocking(*candidate), theirs, config_of())
    assert result.passed == (not refusal) and refusal in result.refusal
    assert result.arrival_block_recall == candidate[1] / 200


def test_the_figures_of_thresholds_are_all_of_the_mature_validation_windows(recording):
    train = {"split": "6/10", "block": "precision=0.6", "scorer": "trees", "refit": False}
    config = config_for(recording, train=train, labels={"mature_after": "6d"})
    model = fit(recording, config)
    point, rows = model.detector.operating_point, scores_of(recording, config, model)
    label_of = dict(
        zip(*recording.labels.select(["id", "label"]).to_pydict().values(), strict=True)
    )
    mature = [each for each in rows.to_pylist() if 6 <= each["window"] < 11]
    blocked = [label_of[each["id"]] for each in mature if each["score"] >= point.block_threshold]
    assert point.validation["blocks_per_day"] == pytest.approx(len(blocked) / 5)
    assert point.validation["false_declines_per_day"] == pytest.approx(blocked.count(0) / 5)
    assert 0 < blocked.count(0) <= 0.4 * len(blocked)
