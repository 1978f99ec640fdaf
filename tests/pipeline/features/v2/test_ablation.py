"""Each part of set 2 must help on some dataset. Run with `--chaos -s` for the docs' table.

Small trees are fitted to the training windows and measured on the validation windows, so no test
window has a say in which parts are kept.
"""

import re
from collections import defaultdict

import numpy as np
import pytest
from sklearn.metrics import average_precision_score
from xgboost import XGBClassifier

from deftstream.pipeline.cli.options import open_with_source
from deftstream.pipeline.features import Glossary, feature_set_for
from deftstream.pipeline.lifecycle.training import RecordedTrainingSource, prepare

# By their features' reason codes.
PARTS = {
    "walks": r"edge\.(cycle|scatter_gather|bipartite|shared|paths|labelled_paths)",
    "fans": r"\w+\.(fan_\w+|past_\w+_new|\w+_illicit_partners|recent_pay\w+)",
    "chains": r"edge\.chain",
    "links": r"edge\.link\..+",
}
DAILY = {"window": {"length": "1d"}}
FILES = {
    "amlgentex": DAILY | {"labels": {"file": {"delay": "14d"}}, "train": {"split": "70/34"}},
    "tide": DAILY
    | {"labels": {"file": {"delay": "30d"}}, "train": {"split": "200/70"}}
    | {"edges": {"categories": ["type"]}},
}
SEEDS = 3


def sampled(examples, licit_rows):
    """All illicit rows and about so many licit ones, with weights that undo the sampling."""
    rng, rows, labels = np.random.default_rng(0), [], []
    share = min(licit_rows / sum((each.y == 0).sum() for each in examples), 1)
    for each in examples:
        kept = np.flatnonzero((each.y == 1) | (each.y == 0) & (rng.random(len(each.y)) < share))
        rows.append(each.snapshot.rows("edge", kept))
        labels.append(each.y[kept])
    labels = np.concatenate(labels)
    return np.concatenate(rows), labels, np.where(labels == 1, 1, 1 / share)


def pr_auc_without(columns, train, validation):
    (rows, labels, _), (unseen, truth, weights) = train, validation
    rows, unseen, figures = np.delete(rows, columns, 1), np.delete(unseen, columns, 1), []
    for seed in range(SEEDS):
        trees = XGBClassifier(
            n_estimators=150, learning_rate=0.1, colsample_bynode=0.3, max_bin=64, random_state=seed
        )
        scores = trees.fit(rows, labels).predict_proba(unseen)[:, 1]
        figures.append(average_precision_score(truth, scores, sample_weight=weights))
    return np.mean(figures)


@pytest.mark.long
def test_every_part_helps_somewhere(dataset, tmp_path):
    dataset("bitcoin-otc")
    sources = {name: str(dataset(name) / "transactions.parquet") for name in FILES}
    losses = defaultdict(list)
    for name in (*FILES, "bitcoin-otc", "card-rings"):
        home = tmp_path / name
        _, source, config = open_with_source(home, sources.get(name, name), FILES.get(name, {}))
        examples = prepare(RecordedTrainingSource(source, config.spec), config, home)
        data = sampled(examples.train, 25_000), sampled(examples.validation, 200_000)
        features = Glossary(feature_set_for(config)).features
        figures = {"nothing": pr_auc_without([], *data)}
        for part, codes in PARTS.items():
            own = [each for each in features if re.fullmatch(codes, each.code)]
            if columns := [n for each in own for n in each.columns.values()]:
                figures[part] = pr_auc_without(columns, *data)
                losses[part].append(figures["nothing"] - figures[part])
        print(name, *(f"without {part}: {each:.3f}" for part, each in figures.items()), sep="; ")
    assert {part for part, each in losses.items() if max(each) > 0.01} == set(PARTS)
