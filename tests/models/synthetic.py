"""Windows with a known answer, made without the pipeline."""

from dataclasses import replace

import numpy as np

from deftstream.models.core import (
    UNLABELLED,
    DeftSettings,
    Example,
    FitJob,
    FitSettings,
    GraphSnapshot,
    TreeSettings,
)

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


def with_memory(snapshot):
    """With remembered edges, of which some nodes have none, and with walks."""
    rng, nodes = np.random.default_rng(2), len(snapshot.x)
    slot = np.sort(rng.integers(2 * nodes, size=3 * (nodes - 1)))
    return replace(
        snapshot,
        context_slot=slot,
        context_attr=rng.lognormal(size=(len(slot), 4)).astype(np.float32),
        walks=rng.normal(0, 0.01, (len(snapshot.edge_attr), 3, 4)).astype(np.float32),
    )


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


def rare_fraud_job(**fit):
    """A node task in which the 3% of rows with the highest first feature are illicit."""
    rng, examples = np.random.default_rng(0), []
    for _ in range(14):
        x = rng.normal(size=(500, 5)).astype(np.float32)
        snapshot = replace(window(rng, nodes=500).snapshot, x=x)
        examples.append(Example(snapshot, (x[:, 0] > 1.88).astype(np.int8)))
    return replace(job("node", **fit), train=examples[:10], validation=examples[10:])


# Which rows have a label, given their features, whether they are illicit, and a random number.
# The alerts that analysts judge come from a rule on the second feature.
LABEL_MIXES = {
    "chargebacks and verdicts": lambda x, y, chance: y | (x[:, 1] > 2),
    "some chargebacks and many verdicts": lambda x, y, chance: y & (chance < 0.5) | (x[:, 1] > 1.5),
    "chargebacks and a small random audit": lambda x, y, chance: y | (chance < 0.01),
    "chargebacks alone": lambda x, y, chance: y,
    "verdicts alone": lambda x, y, chance: x[:, 0] > 1.6,
}


def partly_labelled(job, is_labelled):
    rng = np.random.default_rng(1)

    def hide(example):
        known = is_labelled(example.snapshot.x, example.y == 1, rng.random(len(example.y)))
        return replace(example, y=np.where(known, example.y, np.int8(UNLABELLED)))

    return replace(
        job, train=list(map(hide, job.train)), validation=list(map(hide, job.validation))
    )
