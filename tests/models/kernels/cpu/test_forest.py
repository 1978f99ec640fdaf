import json

import numpy as np
import pytest

from deftstream.models.kernels import Forest

xgboost = pytest.importorskip("xgboost")


def learner_of(booster):
    return json.loads(booster.save_raw("json"))["learner"]


@pytest.fixture(scope="module")
def fitted():
    rng = np.random.default_rng(0)
    rows = rng.normal(size=(3_000, 6)).round(1).astype(np.float32)  # many are on a split's value
    labels = rows[:, 0] * rows[:, 1] + rng.normal(size=3_000) > 1
    rows[rng.random(rows.shape) < 0.2] = np.nan
    settings = {"objective": "binary:logistic", "max_depth": 5, "subsample": 0.8}
    booster = xgboost.train(settings, xgboost.DMatrix(rows, labels), 40)
    return booster, Forest.of(learner_of(booster)), rows


def test_logits_and_contributions_are_xgboosts(fitted):
    booster, forest, rows = fitted
    matrix = xgboost.DMatrix(rows)
    # To the bit, or scores that tie with a stored threshold could fall below it.
    np.testing.assert_array_equal(forest.logits(rows), booster.predict(matrix, output_margin=True))
    theirs = booster.predict(matrix, pred_contribs=True, approx_contribs=True)[:, :-1]
    np.testing.assert_allclose(forest.contributions(rows), theirs, atol=1e-5)


def test_a_row_in_parts_has_the_logit_of_the_whole_in_a_batch_of_any_size(fitted):
    _, forest, rows = fitted
    rows = rows.copy()
    rows[:50, 0], rows[50:100, 1] = np.inf, -np.inf
    chosen = np.random.default_rng(0).integers(len(rows), size=(2, 9_001))
    whole = np.hstack([rows[chosen[0], :2], rows[chosen[1], 2:]])
    found = forest.logits_in([rows[:, :2], rows[:, 2:]], chosen)
    np.testing.assert_array_equal(found, forest.logits(whole))
    assert found[:40].tolist() == [forest.logits(row[None]).item() for row in whole[:40]]


@pytest.mark.parametrize(
    ("name", "value"),
    [("left_children", 0), ("left_children", 999), ("right_children", 9), ("split_indices", 6)],
)
def test_a_damaged_tree_is_refused(fitted, name, value):
    learner = learner_of(fitted[0])
    learner["gradient_booster"]["model"]["trees"][-1][name][0] = value
    with pytest.raises(ValueError, match="not as XGBoost grows them"):
        Forest.of(learner)


def test_rows_of_another_width_are_refused(fitted):
    _, forest, rows = fitted
    with pytest.raises(ValueError, match="take 6 features, not 5"):
        forest.logits(rows[:, :5])
