"""Thresholds in a team's own terms, against a search through every pair of them."""

from itertools import product

import numpy as np
import pytest
from sklearn.metrics import f1_score

from deftstream.models.core import OperatingPoint, ScoreCurve, Target, Targets
from deftstream.models.core.score_curve import UnreachableTarget

rng = np.random.default_rng(0)
SCORES = (rng.random(2_000) ** 3).round(2)  # many ties
LABELS = (rng.random(2_000) < SCORES).astype(np.int8)
AMOUNTS = rng.lognormal(3, 1, 2_000)
CURVE = ScoreCurve.of(LABELS, SCORES, AMOUNTS, days=10)
EVERY = [*np.unique(SCORES), 2]
COSTS = {"review_cost": 5, "decline_cost": 20, "fraud_cost": 3}


def loss(review, block):
    blocked = (block or 2) <= SCORES
    reviewed = (review <= SCORES) & ~blocked
    missed = (LABELS == 1) & ~reviewed & ~blocked
    return (AMOUNTS + 3)[missed].sum() + 5 * reviewed.sum() + 20 * (blocked & (LABELS == 0)).sum()


def test_f1_beats_every_other_threshold():
    best = max(f1_score(LABELS, each <= SCORES) for each in EVERY[:-1])
    assert f1_score(LABELS, CURVE.choose(Targets()).review <= SCORES) == best


@pytest.mark.parametrize(("budget", "alerts"), [(0.1, 0), (0.2, 1), (0.4, 1), (0.6, 3), (1, 5)])
def test_a_volume_is_never_overspent(budget, alerts):
    scores = np.array([0.1, 0.5, 0.9, 0.5, 0.2])
    curve = ScoreCurve.of(np.array([0, 1, -1, 0, 1]), scores, None, days=2)
    for targets in (Targets("budget", alert_budget=budget), Targets(f"per_day={budget * 2.5}")):
        assert (scores >= curve.choose(targets).review).sum() == alerts


def test_a_tie_at_the_top_that_exceeds_the_volume_is_reviewed_and_never_silently_dropped():
    scores = np.repeat([0.98, 0.5, 0.1], [50, 10, 940])
    curve = ScoreCurve.of((scores > 0.9).astype(np.int8), scores, None, days=2)
    for review in ("budget", "per_day=5"):
        assert (scores >= curve.choose(Targets(review)).review).sum() == 50
    with pytest.raises(UnreachableTarget, match=r"25\.0 rows a day tie at the highest score"):
        curve.choose(Targets(block="per_day=5"))


def test_a_precision_is_met_with_the_most_recall():
    review, block = CURVE.choose(Targets("precision=50%", "precision=0.9"))
    for threshold, least in ((review, 0.5), (block, 0.9)):
        caught = [LABELS[each <= SCORES] for each in EVERY[:-1]]
        assert LABELS[threshold <= SCORES].mean() >= least
        assert LABELS[threshold <= SCORES].sum() == max(
            c.sum() for c in caught if c.mean() >= least
        )


@pytest.mark.parametrize(
    ("review", "block", "pairs"),
    [
        ("loss", "loss", [(r, b) for r, b in product(EVERY, EVERY) if r <= b]),
        ("loss", "never", [(r, 2) for r in EVERY]),
        ("loss", "score=0.5", [(r, 0.5) for r in EVERY if r <= 0.5]),
        ("score=0.3", "loss", [(0.3, b) for b in EVERY if b >= 0.3]),
        ("never", "loss", [(b, b) for b in EVERY]),
    ],
)
def test_no_other_thresholds_lose_less(review, block, pairs):
    targets = Targets(review, block, **COSTS)
    chosen = CURVE.choose(targets)
    assert loss(*chosen) == pytest.approx(min(loss(*pair) for pair in pairs))
    assert CURVE.figures(chosen, targets)["loss_per_day"] == pytest.approx(loss(*chosen) / 10)


def test_whatever_is_blocked_is_an_alert_too():
    assert CURVE.choose(Targets("score=0.9", "score=0.4")) == (0.4, 0.4)


def test_unlabelled_rows_count_as_alerts_and_scale_the_money():
    doubled = ScoreCurve.of(
        np.append(LABELS, np.full(2_000, -1)), np.tile(SCORES, 2), np.tile(AMOUNTS, 2), days=10
    )
    targets = Targets("score=0.5")
    half, whole = (each.figures(each.choose(targets), targets) for each in (CURVE, doubled))
    caught = AMOUNTS[(LABELS == 1) & (SCORES >= 0.5)].sum()
    assert half["money_caught_per_day"] == pytest.approx(caught / 10)
    for name in ("alerts_per_day", "money_caught_per_day", "money_missed_per_day"):
        assert whole[name] == pytest.approx(2 * half[name])


def test_a_stored_curve_is_small_and_never_overspends():
    scores = np.random.default_rng(1).random(300_000)
    whole = ScoreCurve.of((scores > 0.99).astype(np.int8), scores, None, days=1)
    stored = ScoreCurve.decode(whole.thinned(whole.choose(Targets())).encode())
    assert len(stored.rows) <= 4_003
    assert stored.choose(Targets()) == whole.choose(Targets())
    for wanted in (200, 54_321):
        alerts = (scores >= stored.choose(Targets(f"per_day={wanted}")).review).sum()
        assert 0.995 * wanted <= alerts <= wanted


def test_a_target_out_of_reach_is_refused_but_fails_no_training(caplog):
    labels = np.tile(np.int8([0, 1]), 50)
    curve = ScoreCurve.of(labels, np.full(100, 0.5), None, days=1)
    with pytest.raises(UnreachableTarget, match=r"block cannot be met: the best precision is 0\.5"):
        curve.choose(Targets(block="precision=0.9"))
    with pytest.raises(UnreachableTarget, match="no fraud has an amount"):
        curve.choose(Targets("loss", review_cost=1))
    point = OperatingPoint.fit(labels, np.zeros(100), Targets(block="precision=0.9"))
    assert point.block_threshold is None and 'takes "never" instead' in caplog.text


@pytest.mark.parametrize(
    "text", ["", "best", "precision", "precision=95", "per_day=-1", "f1=2", "score=nan"]
)
def test_text_that_is_no_target_lists_the_choices(text):
    with pytest.raises(ValueError, match="per_day=200"):
        Target.parse(text)


def test_the_licit_blocks_are_a_share_of_all_blocks_however_the_labels_fall():
    # The rows without labels hold nothing to block.
    curve = ScoreCurve.of(
        np.append(LABELS, np.full(6_000, -1)), np.append(SCORES, np.zeros(6_000)), None, days=10
    )
    targets = Targets(block="precision=0.9")
    chosen = curve.choose(targets)
    figures, blocked = curve.figures(chosen, targets), LABELS[chosen.block <= SCORES]
    assert figures["blocks_per_day"] == len(blocked) / 10
    assert figures["false_declines_per_day"] == pytest.approx((blocked == 0).sum() / 10)
