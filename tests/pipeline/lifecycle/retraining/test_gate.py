"""The gate's limits on the alert rate and the calibration, on scores that are drawn at random."""

import numpy as np
import pytest
from scipy.special import expit, logit

from deftstream.models.core import UNLABELLED, origins_of
from deftstream.pipeline.lifecycle.monitoring import LabelledScores
from deftstream.pipeline.lifecycle.retraining.dataset import (
    LabelRequirement,
    LabelsByWindow,
    TooFewLabels,
)
from deftstream.pipeline.lifecycle.retraining.gate import ChampionScores, decide, with_arrival
from tests.support import config_of

ROWS = 40_000
VALIDATION = {"pr_auc": 0.9, "base_rate": 0.01}


class Stream:
    """Rows of which the share `base_rate` is illicit. All have labels, until they are hidden."""

    def __init__(self, base_rate):
        self.rng, self.base_rate = np.random.default_rng(0), base_rate
        self.illicit = self.rng.random(ROWS) < base_rate
        self.labelled = np.ones(ROWS, bool)

    def scores(self, separation):
        """A calibrated model's, whose classes lie so many standard deviations apart."""
        x = self.rng.normal(size=ROWS) + separation * self.illicit
        return expit(separation * x - separation**2 / 2 + logit(self.base_rate))

    def rows(self, scores, threshold=0.5):
        labels = np.where(self.labelled, self.illicit, UNLABELLED).astype(np.int8)
        return LabelledScores.of(labels, scores, scores >= threshold)


def gate(candidate, champion, validation=VALIDATION, **sections):
    baseline = ChampionScores("1", champion) if champion else None
    return decide(candidate, validation, baseline, range(3), config_of(sections))


@pytest.fixture
def verdicts():
    """A stream whose only labels are chargebacks, and verdicts on the champion's 0.5% of alerts."""
    stream = Stream(0.005)
    scores = stream.scores(2)
    threshold = np.quantile(scores, 0.995)
    stream.labelled = (scores >= threshold) | (stream.illicit & (stream.rng.random(ROWS) < 0.7))
    return stream, stream.rows(scores, threshold)


def flood(stream, share):
    """A model that is right on the labelled rows, and alerts on so many of the others."""
    others = np.where(stream.rng.random(ROWS) < share, 0.9, 0.1)
    return stream.rows(np.where(stream.labelled, stream.illicit * 0.98 + 0.01, others))


@pytest.mark.parametrize("share", [0.55, 0.84, 0.05])
@pytest.mark.parametrize("has_champion", [True, False])
def test_model_that_floods_the_unlabelled_rows_is_refused(verdicts, share, has_champion):
    stream, champion = verdicts
    result = gate(flood(stream, share), champion if has_champion else None)
    assert (result.passed, result.pr_auc, result.confidence) == (False, 1, 1)
    assert result.alert_rate == pytest.approx(share, abs=0.01)
    for cause in ("gate.max_alert_factor allows 3.00%", "not calibrated"):
        assert cause in str(result)
    tags = result.tags("gate")
    assert (tags["gate"], tags["gate.max_alert_rate"]) == ("refused", "0.0300")
    assert tags.get("gate.champion_alert_rate") == ("0.0050" if has_champion else None)


def test_good_model_passes_on_the_same_biased_labels(verdicts):
    stream, champion = verdicts
    result = gate(stream.rows(stream.scores(5)), champion)
    assert (result.passed, result.presumed_licit, result.refusal) == (True, True, "")


def test_champion_that_floods_does_not_excuse_another_flood(verdicts):
    stream, _ = verdicts
    champion = stream.rows(stream.rng.random(ROWS), threshold=0.3)
    assert "gate.max_alert_factor allows 30.00%" in gate(flood(stream, 0.55), champion).refusal


def test_verdicts_are_known_as_biased_even_if_few_of_them_are_frauds():
    stream = Stream(0.002)
    scores = stream.scores(2)
    stream.labelled = scores >= (threshold := np.quantile(scores, 0.98))
    result = gate(flood(stream, 0.1), stream.rows(scores, threshold))
    assert (result.base_rate < 0.1, result.presumed_licit, result.passed) == (True, True, False)


@pytest.mark.parametrize(("base_rate", "labelled"), [(0.04, 1), (0.04, 0.08), (0.3, 1)])
@pytest.mark.parametrize("has_champion", [True, False])
def test_model_may_alert_far_more_than_a_blind_champion_if_the_labels_bear_it_out(
    base_rate, labelled, has_champion
):
    stream = Stream(base_rate)
    stream.labelled = stream.rng.random(ROWS) < labelled
    blind = stream.rows(stream.scores(0.1) / 100) if has_champion else None
    result = gate(stream.rows(stream.scores(4)), blind)
    assert (result.passed, result.champion_alert_rate or 0) == (True, 0)
    assert result.alert_rate > 0.03


def test_alerts_on_accounts_that_are_known_to_be_illicit_are_plausible():
    stream = Stream(0.005)
    known, scores = np.arange(ROWS) < ROWS // 10, stream.scores(4)
    labels = np.where(known, UNLABELLED, stream.illicit).astype(np.int8)
    result = gate(LabelledScores.of(labels, scores, known | (scores >= 0.5), known), None)
    assert (result.passed, result.alert_rate > 0.1) == (True, True)


def test_good_ranking_is_refused_for_its_threshold_or_its_calibration_alone():
    stream = Stream(0.01)
    champion, scores = stream.rows(stream.scores(2), 0.1), stream.scores(4)
    assert gate(stream.rows(scores), champion).passed

    eager = stream.rows(scores, np.quantile(scores, 0.9))
    assert gate(eager, champion).refusal.startswith("It would alert on 10.00% of all rows")
    assert gate(eager, champion, gate={"max_alert_factor": 11}).passed
    assert gate(eager, champion, train={"alert_budget": 0.1}).passed
    assert "too few" in gate(stream.rows(scores, 1.1), champion).refusal

    inflated = stream.rows(0.05 + 0.95 * scores)
    assert gate(inflated, champion).refusal.startswith("Its scores are not calibrated")
    assert gate(inflated, champion, gate={"max_calibration_error": 6}).passed
    assert gate(inflated, stream.rows(0.1 + 0.9 * champion.scores, 0.2)).passed


def test_a_sane_candidate_replaces_a_champion_that_has_learnt_only_the_verdicts(verdicts):
    stream, *_ = verdicts
    # It tells the labelled rows apart perfectly, and takes most of the others for fraud.
    learnt = np.where(stream.labelled, 0.1 + 0.8 * stream.illicit, stream.rng.random(ROWS) ** 0.3)
    result = gate(
        stream.rows(stream.scores(4)), stream.rows(learnt), VALIDATION | {"presumed_licit": 1}
    )
    assert result.champion_alert_rate > 0.8
    assert result.passed, result


def test_chargebacks_alone_are_too_few_and_the_message_names_the_setting():
    counts = LabelsByWindow()
    counts.add(0, np.array([1] * 50 + [UNLABELLED] * 5_000, np.int8))
    with pytest.raises(TooFewLabels, match=r'0 licit.*labels.unlabelled = "licit"'):
        counts.latest(range(1), LabelRequirement(30, 30, 1, 1), "to judge on")


@pytest.mark.parametrize(
    ("separation", "threshold", "refusal"),
    [(3.2, 0.5, ""), (2.9, 0.5, "is worse"), (2, 0.5, "is worse"), (3.2, 1e-4, "would flag")],
)
def test_an_arrival_model_must_be_no_worse_and_must_not_flood(separation, threshold, refusal):
    stream = Stream(0.01)
    passed = gate(stream.rows(stream.scores(4)), stream.rows(stream.scores(3)))
    candidate, champion = (
        stream.rows(stream.scores(separation), threshold),
        stream.rows(stream.scores(3)),
    )
    result = with_arrival(passed, candidate, champion, config_of())
    assert passed.passed and result.passed == (not refusal) and refusal in result.refusal
    assert f"At arrival it is {result.arrival_pr_auc:.3f}, against" in str(result)


def test_an_arrival_model_that_equals_the_champions_passes():
    stream = Stream(0.01)
    passed, same = gate(stream.rows(stream.scores(4)), None), stream.rows(stream.scores(3))
    assert with_arrival(passed, same, same, config_of()).passed


@pytest.mark.parametrize("cluster", [None, "payer", "payee", "chain", "window"])
def test_a_lead_that_rests_on_one_card_mule_ring_or_day_is_not_certain(cluster):
    """The candidate alone catches 60 frauds, and the champion alone catches 20 others."""
    n = np.arange(4_000)
    labels, won, lost = (n < 100).astype(np.int8), n < 60, (n >= 60) & (n < 80)
    origins = origins_of(1 + n, 10_000 + n % 7, 0)
    origins["window"] = n % 3
    if cluster == "chain":
        origins["payee"][won] = origins["payer"][won] + 1
    elif cluster:
        origins[cluster][won] = 20_000

    def rows(missed):
        scores = np.where((labels == 1) & ~missed, 0.99, 0.01)
        return LabelledScores.of(labels, scores, scores > 0.5, origins=origins)

    result = gate(rows(lost), rows(won))
    assert result.pr_auc > result.champion_pr_auc + 0.3
    assert result.passed == (cluster is None)
    assert ("not certain enough" in result.refusal) == (cluster is not None)


def test_frauds_that_are_all_of_one_card_on_one_day_prove_nothing():
    n = np.arange(4_000)
    labels = (n < 50).astype(np.int8)
    origins = origins_of(np.maximum(n, 49), 10_000 + n, 0)
    result = gate(LabelledScores.of(labels, labels * 0.99, labels == 1, origins=origins), None)
    assert (result.pr_auc, result.episodes, result.confidence) == (1, 1, 0.5)
    assert "The illicit rows count as 1," in result.refusal
