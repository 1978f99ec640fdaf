"""Metrics of link prediction for one window, over all pairs of the dataset's nodes.

`scores` [N, N] is symmetric, over the N nodes seen so far. A pair with an unseen node ranks last.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from .snapshot import LinkExample


def average_precision(scores: NDArray[Any], example: LinkExample) -> float:
    """The average precision of the next window's links, in one ranking of all pairs."""
    seen, everyone = len(scores), example.all_nodes
    ranked = np.sort(scores[np.tri(seen, k=-1, dtype=bool)])
    true = np.sort(_link_scores(scores, example.links.max(0), example.links.min(0)))
    pairs_above = np.where(
        true > -np.inf, len(ranked) - np.searchsorted(ranked, true), everyone * (everyone - 1) // 2
    )
    return float(np.mean((len(true) - np.searchsorted(true, true)) / pairs_above))


def mean_reciprocal_rank(scores: NDArray[Any], example: LinkExample) -> float:
    """For each node with a link, the mean of 1/rank over its links; then the mean over nodes.

    Among equal scores, that is its expectation under a random order.
    """
    seen, others = len(scores), example.all_nodes - 1
    harmonic = np.concatenate([[0], np.cumsum(1 / np.arange(1, others + 1))])
    node, partner = np.concatenate([example.links, example.links[::-1]], axis=1)
    true, means = _link_scores(scores, node, partner), []
    for each in np.unique(node):
        row = np.full(others, -np.inf)
        if each < seen:
            row[: seen - 1] = np.delete(scores[each], each)
        row.sort()
        last, better = (
            others - row.searchsorted(true[node == each], side) for side in ("left", "right")
        )
        means.append(np.mean((harmonic[last] - harmonic[better]) / (last - better)))
    return float(np.mean(means))


def _link_scores(
    scores: NDArray[Any], one: NDArray[np.int64], other: NDArray[np.int64]
) -> NDArray[Any]:
    found = np.full(len(one), -np.inf, scores.dtype)
    seen = np.maximum(one, other) < len(scores)
    found[seen] = scores[one[seen], other[seen]]
    return found
