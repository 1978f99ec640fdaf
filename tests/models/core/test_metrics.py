import numpy as np
import pytest
from sklearn.metrics import accuracy_score, average_precision_score, f1_score

from deftstream.models.core import OperatingPoint, Ranking, Targets, calibration_error

rng = np.random.default_rng(0)
SCORES = rng.random(300).round(1)  # many ties
LABELS = (rng.random(300) < SCORES / 2).astype(np.int8)


def test_weights_count_as_repeats_in_scikit_learns_metrics():
    weights = np.random.default_rng(1).integers(0, 4, 300)
    weights[SCORES == 1] = 0
    labels, scores = LABELS.repeat(weights), SCORES.repeat(weights)
    measured = Ranking(LABELS, SCORES, threshold=0.7, budget=0.1).measure(weights)
    assert measured["pr_auc"] == pytest.approx(average_precision_score(labels, scores))
    assert measured["minority_f1"] == pytest.approx(f1_score(labels, scores >= 0.7))
    assert measured["micro_f1"] == pytest.approx(accuracy_score(labels, scores >= 0.5))


def test_budget_shares_out_a_tie_and_calibration_error_sums_over_bins():
    labels, scores = np.array([1, 1, 0, 0, 1]), np.array([0.95, 0.55, 0.55, 0.15, 0.15])
    measured = Ranking(labels, scores, threshold=1, budget=0.4).measure(np.ones(5))
    assert (measured["precision_at_budget"], measured["recall_at_budget"]) == (1.5 / 2, 1.5 / 3)
    assert measured["calibration_error"] == pytest.approx((0.05 + 0.1 + 0.7) / 5)
    assert calibration_error(labels, scores) == pytest.approx((0.05 + 0.1 + 0.7) / 5)


def test_money_is_summed_over_the_illicit_rows():
    labels, scores = np.array([1, 0, 1, 1]), np.array([0.9, 0.8, 0.7, 0.1])
    ranking = Ranking(labels, scores, 0.7, budget=0.5, amounts=np.array([10, 500, 20, 7]))
    measured = ranking.measure(np.ones(4))
    assert [measured[f"money_{each}"] for each in ("caught", "missed", "at_budget")] == [30, 7, 10]


def test_calibration_recovers_true_probabilities_and_the_budget_counts_unlabelled_rows():
    rng = np.random.default_rng(0)
    true = rng.normal(-2, 1.5, 40_000)
    labels = (rng.random(len(true)) < 1 / (1 + np.exp(-true))).astype(np.int8)
    labels[true < -3] = -1
    point = OperatingPoint.fit(labels, 3 * true + 4, Targets(review="budget", alert_budget=0.02))
    scores = point.probabilities(3 * true + 4)
    np.testing.assert_allclose(scores, 1 / (1 + np.exp(-true)), atol=0.02)
    assert (scores >= point.threshold).sum() == 800


def test_calibration_never_turns_the_ranking_round():
    point = OperatingPoint.fit(LABELS, -SCORES, Targets())
    assert point.slope > 0
    assert point.probabilities(-SCORES).mean() == pytest.approx(LABELS.mean(), abs=0.01)
