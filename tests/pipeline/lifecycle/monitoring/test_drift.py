"""The tests for drift, on scores that are drawn at random."""

import numpy as np
import pytest
from scipy.special import expit

from deftstream.pipeline.lifecycle.monitoring import LabelledScores, max_alert_rate
from deftstream.pipeline.lifecycle.monitoring.drift import ScoreDriftDetector, quality_drop
from deftstream.pipeline.lifecycle.monitoring.labelled_scores import WindowScores
from tests.support import STEPS, config_of

SHORT_WINDOWS = pytest.mark.parametrize(("length", "day"), [("1h", 24), ("5m", 288)])


def window(rng, number, size=1_000, shift=0.0, schemes=7, model="1"):
    """Fraud comes in `schemes` of six a thousand, so its rate swings more than counting would."""
    logits = rng.normal(-7 + shift + rng.normal(0, 0.1), 1.5, size)
    logits[: 6 * rng.poisson(schemes * size / 1_000)] = 3
    return WindowScores(number, model, None, expit(logits), logits > 0, None, None)


def rhythmic_window(rng, number, day, size=50_000, shift=0.0, schemes=1, model="1", late_h=0):
    """A day has about `size` rows. Nights and weekends have fewer, with higher scores, more fraud.

    So has Friday evening. The alert rate goes from 0.3% on a weekday's noon to 4% on Sunday night.
    """
    weekday, hour = number // day % 7, (number % day * 24 / day + late_h) % 24
    night = (1 + np.cos((hour - 3) * np.pi / 12)) / 2
    quiet = (1 + 4 * night) * (2 if weekday >= 5 or (weekday == 4 and hour >= 18) else 1)
    rows = rng.poisson(2.5 * size / day / quiet) + 1
    return window(rng, number, rows, shift + np.log(quiet), schemes * quiet * 0.6, model)


def signals(*stretches, draw=window, seed=0, **sections):
    """The windows and signals of the alarms. A stretch is a count, and the options of `draw`."""
    config, rng = config_of(sections), np.random.default_rng(seed)
    detector = ScoreDriftDetector(config, lambda usual: max_alert_rate(None, usual, config))
    each_window = enumerate(options for count, options in stretches for _ in range(count))
    return [(n, s) for n, options in each_window for s in detector.add(draw(rng, n, **options))]


def rhythmic_signals(length, day, *stretches, seed=0):
    """As `signals`, with stretches in days."""
    stretches = [(round(days * day), options | {"day": day}) for days, options in stretches]
    return signals(*stretches, draw=rhythmic_window, seed=seed, window={"length": length})


@pytest.mark.parametrize("size", [30, 1_000, 20_000])
def test_stationary_stream_raises_fewer_than_one_alarm_in_a_hundred_windows(size):
    assert len(signals((1_000, {"size": size}))) < 10


@pytest.mark.parametrize("stream", [{}, {"window": {"length": "14d"}}, STEPS])
@pytest.mark.parametrize(
    ("change", "signal"),
    [({"schemes": 0}, "alert_rate"), ({"schemes": 40}, "alert_rate"), ({"shift": 1}, "scores")],
)
def test_change_is_detected_within_three_windows(change, signal, stream):
    assert min(n for n, name in signals((30, {}), (3, change), **stream) if name == signal) >= 30


@SHORT_WINDOWS
@pytest.mark.parametrize("size", [3_000, 50_000])
def test_daily_and_weekly_rhythms_raise_no_alarm(length, day, size):
    assert rhythmic_signals(length, day, (42, {"size": size})) == []


def test_daylight_saving_time_raises_no_alarm():
    busy = {"size": 200_000}
    assert rhythmic_signals("1h", 24, (15, busy), (5, busy | {"late_h": 1})) == []


@SHORT_WINDOWS
@pytest.mark.parametrize(
    ("change", "signal"),
    [
        ({"schemes": 12}, "alert_rate"),
        ({"shift": 3}, "scores"),
        ({"schemes": 0}, "alert_rate"),
    ],
)
def test_change_amid_the_rhythms_is_detected_within_six_hours(length, day, change, signal):
    found = rhythmic_signals(length, day, (23.5, {}), (6 / 24, change))
    assert min(n for n, name in found if name == signal) >= 23.5 * day


def test_empty_windows_at_the_end_of_a_day_do_not_join_it_to_the_next():
    def daytime(rng, number, **options):
        return window(rng, number // 12 * 24 + number % 12, size=100, **options)

    stretches = (20 * 12, {}), (13, {"schemes": 0})
    assert signals(*stretches, draw=daytime, window={"length": "1h"}) != []


def test_new_model_is_not_compared_with_the_old():
    assert signals((30, {}), (10, {"shift": 3, "model": "2"})) == []


@SHORT_WINDOWS
def test_promotion_amid_the_rhythms_raises_no_alarm(length, day):
    assert rhythmic_signals(length, day, (8.5, {}), (9, {"model": "2"})) == []


@pytest.mark.parametrize("before", [[], [(30, {"schemes": 1})], [(9, {"schemes": 110})]])
def test_flood_of_alerts_is_an_alarm_in_a_models_first_window(before):
    first = sum(count for count, _ in before)
    assert (first, "alert_rate") in signals(*before, (1, {"schemes": 100, "model": "2"}))


@SHORT_WINDOWS
def test_flood_of_alerts_on_short_windows_is_an_alarm_within_an_hour_of_the_promotion(length, day):
    found = rhythmic_signals(length, day, (3.5, {}), (1 / 24, {"schemes": 100, "model": "2"}))
    assert found == [(3.5 * day + day / 24 - 1, "alert_rate")]


def test_drop_in_quality_must_be_large_and_sure():
    def drop(illicit, separation):
        rng, labels = np.random.default_rng(0), np.repeat([1, 0], [illicit, 20 * illicit])
        scores = expit(rng.normal(size=len(labels)) + separation * labels)
        return quality_drop(LabelledScores.of(labels, scores, scores >= 0.5), 0.9, config_of())

    assert drop(2_000, 2.6) is None
    assert drop(20, 1.9) is None
    assert drop(2_000, 1.9).endswith("mature labels, and was 0.900 in validation.")
