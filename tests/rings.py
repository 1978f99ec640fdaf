"""A stream whose frauds can be told only days later, and a model with a second stage for it."""

import numpy as np

from deftstream.streams.datasets import Recording, edge_labels
from deftstream.streams.records import DAY, columns
from tests.rig import ORIGIN

DAYS, UNSEEN_FROM = 44, 30
PRESET = {
    "window": {"length": "1d", "origin": "2024-01-01T00:00:00Z"},
    "train": {"split": "20/10", "scorer": "trees"},
    "trees": {"rounds": 25, "learning_rate": 0.3, "depth": 3},
    "lookback": {"second_stage": True, "over": "6d"},
}


def mule_rings(seed=0, accounts=3_000, ordinary=200, rings=5):
    """A victim pays a mule a sum that is only a little unusual. Three days on, the mule cashes
    out in two payments that nobody could miss. Ids say which ring a payment is of."""
    rng, rows = np.random.default_rng(seed), []
    for day in range(DAYS):
        amounts = np.where(rng.random(ordinary) < 0.3, 150, 50) * rng.uniform(0.9, 1.1, ordinary)
        rows += [
            (f"plain-{day}-{n}", *rng.integers(accounts, size=2), day, amount)
            for n, amount in enumerate(amounts)
        ]
        for ring, mule in enumerate(rng.integers(accounts, size=rings), day * rings):
            victim = rng.integers(accounts)
            rows.append((f"ring-{ring}-in", victim, mule, day, rng.uniform(135, 165)))
            for n, other in enumerate(rng.integers(accounts, size=2)):
                rows.append((f"ring-{ring}-out{n}", mule, other, day + 3, rng.uniform(900, 999)))
    ids, src, dst, days, amounts = map(np.array, zip(*rows, strict=True))
    times = ORIGIN * 10**6 + days * DAY + rng.integers(DAY, size=len(days))
    order = np.argsort(times)
    order = order[days[order] < DAYS]
    edges = columns.build(
        "edges",
        id=ids[order].tolist(),
        src=[f"acct-{each}" for each in src[order]],
        dst=[f"acct-{each}" for each in dst[order]],
        time=times[order],
        amount=amounts[order].round(2),
    )
    is_fraud = np.char.startswith(ids[order], "ring")
    return Recording("rings", edges, edge_labels(edges, is_fraud, 5 * DAY), preset=PRESET)
