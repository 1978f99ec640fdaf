import numpy as np
import pytest
from scipy.special import expit

from deftstream.pipeline.config.retraining import Drift
from deftstream.pipeline.retraining.monitoring.drift import ScoreWatch, quality_drop
from deftstream.pipeline.retraining.monitoring.labelled_scores import LabelledScores, WindowScores


def window(rng, size=1_000, shift=0.0, schemes=7, model="1"):
    """Fraud comes in schemes of six, so the alert rate swings far more than counting would."""
    logits = rng.normal(-7 + shift + rng.normal(0, 0.1), 1.5, size)
    logits[: 6 * rng.poisson(schemes * size / 1_000)] = 3
    return WindowScores(0, 0, model, None, expit(logits), 0.5)


def signals(*stretches):
    watch, rng = ScoreWatch(Drift()), np.random.default_rng(0)
    windows = [window(rng, **options) for count, options in stretches for _ in range(count)]
    return [(n, signal) for n, each in enumerate(windows) for signal in watch.add(each)]


@pytest.mark.parametrize("size", [30, 1_000, 20_000])
def test_stationary_stream_raises_fewer_than_one_alarm_in_a_hundred_windows(size):
    assert len(signals((1_000, {"size": size}))) < 10


@pytest.mark.parametrize(
    ("change", "signal"),
    [({"schemes": 0}, "alert_rate"), ({"schemes": 40}, "alert_rate"), ({"shift": 1}, "scores")],
)
def test_change_is_told_within_three_windows(change, signal):
    assert min(n for n, name in signals((30, {}), (3, change)) if name == signal) >= 30


def test_new_model_is_not_compared_with_the_old():
    assert signals((30, {}), (10, {"shift": 3, "model": "2"})) == []


def test_drop_in_quality_must_be_large_and_sure():
    def drop(illicit, separation):
        rng, labels = np.random.default_rng(0), np.repeat([1, 0], [illicit, 20 * illicit])
        scores = expit(rng.normal(size=len(labels)) + separation * labels)
        return quality_drop(LabelledScores.of(labels, scores, 0.5), 0.9, Drift())

    assert drop(2_000, 2.6) is None
    assert drop(20, 1.9) is None
    assert drop(2_000, 1.9).endswith("mature labels, and was 0.900 in validation.")
