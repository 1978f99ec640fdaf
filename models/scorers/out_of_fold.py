"""First scores of the training windows that are honest enough for a second stage to learn from."""

from collections.abc import Iterator, Sequence

import numpy as np
import xgboost

from ..core import UNLABELLED, Example, LabelCounts, platt
from .second_stage import Column

_FOLDS, _ROUNDS = 3, 150
_MOST_BY_CLASS = np.array([40_000, 20_000])  # licit and illicit rows to grow trees on
_PARAMETERS = {"objective": "binary:logistic", "eta": 0.1, "colsample_bynode": 0.3, "max_bin": 64}


def out_of_fold_logits(examples: Sequence[Example], seed: int) -> Iterator[Column]:
    """Calibrated logits of each example's edges, from trees that have not seen its period.

    A model's scores of its own training rows are too good to learn from. These stand in for those
    that it will give to new rows. Periods are cut so that each has as many frauds.
    """
    frauds = np.cumsum([(each.y == 1).sum() for each in examples])
    fold_of = np.maximum(frauds - 1, 0) * _FOLDS // frauds[-1]
    shares = _MOST_BY_CLASS / np.maximum(LabelCounts.of(examples).by_class, 1)
    rng, rows, labels = np.random.default_rng(seed), [], []
    for example in examples:
        drawn = rng.random(len(example.y)) < shares[example.y]
        kept = np.flatnonzero(drawn & (example.y != UNLABELLED))
        rows.append(example.snapshot.rows("edge", kept))
        labels.append(example.y[kept])
    folds = np.repeat(fold_of, list(map(len, labels)))
    rows, labels = np.concatenate(rows), np.concatenate(labels)

    for fold in np.unique(fold_of):
        others = xgboost.QuantileDMatrix(rows[folds != fold], labels[folds != fold], max_bin=64)
        booster = xgboost.train(_PARAMETERS | {"seed": seed}, others, _ROUNDS)
        own = examples[np.searchsorted(fold_of, fold) : np.searchsorted(fold_of, fold, "right")]
        logits = [
            booster.inplace_predict(each.snapshot.rows("edge"), predict_type="margin").astype(float)
            for each in own
        ]
        y = np.concatenate([each.y for each in own])
        slope, bias, known = 1.0, 0.0, y != UNLABELLED
        if len(np.unique(y[known])) == 2:
            slope, bias = platt(y[known], np.concatenate(logits)[known])
        yield from (slope * each + bias for each in logits)
