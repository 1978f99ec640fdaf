"""Windows with a known answer, made without the pipeline."""

from dataclasses import replace

import numpy as np

from deftstream.models.core.scorer import FitJob
from deftstream.models.core.settings import DeftSettings, FitSettings, TreeSettings
from deftstream.models.core.snapshot import Example, GraphSnapshot

SMALL = DeftSettings(hidden=12, attention_heads=2, filter_heads=3, order=5)


def window(rng, task="edge", nodes=40, edges=90, classes=2):
    """A label follows the first feature of the node, or of the edge's receiver."""
    x = rng.normal(size=(nodes, 5)).astype(np.float32)
    x[:, 1:] += rng.normal(size=4)  # so that windows differ as wholes
    x[rng.random(nodes) < 0.2, 4] = np.nan
    edge_index = rng.integers(max(nodes, 1), size=(2, edges))
    y = np.digitize(x[:, 0], [0.8] if classes == 2 else [-0.5, 0.5]).astype(np.int8)
    snapshot = GraphSnapshot(x, edge_index, rng.normal(size=(edges, 3)).astype(np.float32))
    return Example(snapshot, y[edge_index[1]] if task == "edge" else y)


def sharded(examples, shards=2):
    """The same windows, dealt into shards that follow one another, as retraining lays them out."""
    return [replace(each, shard=n) for n in range(shards) for each in examples[n::shards]]


def served_by_shard(scorer, train, validation):
    """The validation windows' labels and logits, as one worker for each shard would score them."""
    labels, logits = [], []
    for shard in sorted({each.shard for each in validation}):
        state = {}
        for example in (each for each in train if each.shard == shard):
            _, state = scorer.logits(example.snapshot, state)
        for example in (each for each in validation if each.shard == shard):
            scored, state = scorer.logits(example.snapshot, state)
            labels.append(example.y)
            logits.append(scored)
    return np.concatenate(labels), np.concatenate(logits)


def job(task="edge", classes=2, device="cpu", deft=SMALL, **fit):
    rng = np.random.default_rng(0)
    windows = [window(rng, task, classes=classes) for _ in range(14)]
    settings = FitSettings(**{"epochs": 8, "learning_rate": 0.01} | fit)
    return FitJob(
        task,
        windows[:10],
        windows[10:],
        deft,
        settings,
        TreeSettings(rounds=30),
        device,
        classes=classes,
    )
