"""A node's features: its part in this window, its past, and those of its neighbours."""

from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from ....models.core.jit import kernel
from ....streams.windowing.spec import NEVER
from ...config.history import HistoryConfig
from ...state.accounts import ACCOUNT_COUNTERS
from ...state.record_table import Records
from ...state.window_context import WindowContext
from ...state.window_graph import WindowGraph
from ..spec import Columns
from .counters import at_half_life, counters, ratio


def compute(context: WindowContext, config: HistoryConfig) -> Columns:
    """The columns that `node_specs` declares."""
    features = _window(context.graph) | _past(context, config)
    averaged = ["out_degree", "in_degree", "out_amount", "in_amount", "new", "known_illicit"]
    averaged += [
        at_half_life(f"{side}_{name}", config.half_lives[-1])
        for side in ("out", "in")
        for name in ("count", "illicit_share")
    ]
    return features | _neighbours(context.graph, {name: features[name] for name in averaged})


def _window(graph: WindowGraph) -> Columns:
    return {
        "out_degree": graph.total(graph.src),
        "in_degree": graph.total(graph.dst),
        "payees": graph.total(graph.pair_src),
        "payers": graph.total(graph.pair_dst),
        "mutual_partners": graph.total(graph.pair_src, graph.reverse >= 0),
        "out_amount": graph.total(graph.src, graph.magnitude),
        "in_amount": graph.total(graph.dst, graph.magnitude),
    }


def _past(context: WindowContext, config: HistoryConfig) -> Columns:
    accounts, window = context.accounts, context.window.index
    new, start = accounts["first_window"] == NEVER, config.spec.start(window)

    def elapsed(since: NDArray[np.int64]) -> NDArray[np.float64]:
        return np.where(since == NEVER, np.nan, (start - since) / config.axis.second)

    features = {
        "new": new,
        "age": np.where(new, 0, window - accounts["first_window"]),
        "since_out": elapsed(accounts["last_out"]),
        "since_in": elapsed(accounts["last_in"]),
        "known_illicit": accounts["label"] == 1,
        "known_licit": accounts["label"] == 0,
    }
    for n, half_life in enumerate(config.half_lives):
        sums = counters(accounts, ACCOUNT_COUNTERS, n)
        for side in ("out", "in"):
            illicit, licit = sums[f"{side}_illicit"], sums[f"{side}_licit"]
            sums[f"{side}_illicit_share"] = ratio(illicit, illicit + licit)
        features |= {at_half_life(name, half_life): values for name, values in sums.items()}
    for short, long in pairwise(range(len(config.half_lives))):
        features |= _trends(accounts, short, long, config)
    return features


def _trends(accounts: Records, short: int, long: int, config: HistoryConfig) -> Columns:
    """What two half-lives say together: how old the events are, and whether amounts have grown."""
    quick, slow = (counters(accounts, ACCOUNT_COUNTERS, n) for n in (short, long))
    half_life = config.half_lives[short]
    rate = 1 / half_life - 1 / config.half_lives[long]
    trends = {}
    for side in ("out", "in"):
        count, amount = f"{side}_count", f"{side}_amount"
        for name in (count, f"{side}_illicit", f"{side}_licit"):
            # If all the events were of one age, this would be it.
            trends[f"{name}_age"] = -np.log2(ratio(quick[name], slow[name]).clip(min=1e-6)) / rate
        recent, usual = (np.log1p(ratio(each[amount], each[count])) for each in (quick, slow))
        trends[f"{amount}_growth"] = recent - usual
    return {at_half_life(name, half_life): values for name, values in trends.items()}


def _neighbours(graph: WindowGraph, features: Columns) -> Columns:
    """The means over a node's payers and over its payees, since the model has no direction."""
    means, values = {}, np.stack(list(features.values()), axis=1, dtype=np.float64)
    for group, node, neighbour in (
        ("payers", graph.pair_dst, graph.pair_src),
        ("payees", graph.pair_src, graph.pair_dst),
    ):
        by_feature = _means(values, node, neighbour).T
        means |= {f"{group}.{name}": each for name, each in zip(features, by_feature, strict=True)}
    return means


@kernel
def _means(
    values: NDArray[np.float64], node: NDArray[np.int64], neighbour: NDArray[np.int64]
) -> NDArray[np.float64]:
    """For each node, the mean of its neighbours' `values` [N, K], leaving out missing ones."""
    total, count = np.zeros(values.shape), np.zeros(values.shape, np.int32)
    for pair in range(len(node)):
        for k in range(values.shape[1]):
            value = values[neighbour[pair], k]
            total[node[pair], k] += value if value == value else 0
            count[node[pair], k] += value == value
    for i in range(len(total)):
        for k in range(values.shape[1]):
            total[i, k] /= count[i, k]
    return total
