import numpy as np
import pytest

from deftstream.models.kernels import Forest

xgboost = pytest.importorskip("xgboost")


@pytest.fixture(scope="module")
def fitted():
    rng = np.random.default_rng(0)
    rows = rng.normal(size=(3_000, 6)).round(1).astype(np.float32)  # many are on a split's value
    labels = rows[:, 0] * rows[:, 1] + rng.normal(size=3_000) > 1
    rows[rng.random(rows.shape) < 0.2] = np.nan
    settings = {"objective": "binary:logistic", "max_depth": 5, "subsample": 0.8}
    booster = xgboost.train(settings, xgboost.DMatrix(rows, labels), 40)
    return booster, Forest.of(booster.save_raw("json")), rows


def test_logits_and_contributions_are_xgboosts(fitted):
    booster, forest, rows = fitted
    matrix = xgboost.DMatrix(rows)
    np.testing.assert_allclose(
        forest.logits(rows), booster.predict(matrix, output_margin=True), atol=1e-5
    )
    theirs = booster.predict(matrix, pred_contribs=True, approx_contribs=True)[:, :-1]
    np.testing.assert_allclose(forest.contributions(rows), theirs, atol=1e-5)


def test_rows_of_another_width_are_refused(fitted):
    _, forest, rows = fitted
    with pytest.raises(ValueError, match="take 6 features, not 5"):
        forest.logits(rows[:, :5])
