"""A node's features: its part in this window, its past, and those of its neighbours."""

from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from ....models.core.jit import kernel
from ....streams.windowing.spec import NEVER
from ...config.history import HistoryConfig
from ...scoring.history import ACCOUNT_COUNTERS, WindowContext
from ...state.record_table import Records
from ...state.window_graph import WindowGraph
from .common import Features, elapsed, own_features, ratio, tallies


def node_features(context: WindowContext, rules: HistoryConfig) -> Features:
    features = _window(context.graph) | _past(context, rules)
    longest = f"{max(rules.half_lives):g}w"
    shared = ("out_degree", "in_degree", "out_amount", "in_amount", "new", "known_illicit")
    shared += tuple(
        f"{side}_{name}.{longest}" for side in ("out", "in") for name in ("count", "illicit_share")
    )
    features |= _neighbours(context.graph, {name: features[name] for name in shared})
    return features | described(context, rules)


def degree_codes(graph: WindowGraph) -> Features:
    """Degrees as sharp as the paper's one-hot ones, in a width that does not depend on the data."""
    src, dst, nodes = graph.src, graph.dst, len(graph.keys)
    pairs = np.unique(np.concatenate([src * nodes + dst, dst * nodes + src]))
    out_degree, in_degree, partners = (
        np.bincount(ends, minlength=nodes) for ends in (src, dst, pairs // max(nodes, 1))
    )
    features: Features = {"out_degree": out_degree, "in_degree": in_degree}
    features |= {"partners": partners} | {f"partners={n}": partners == n for n in range(4)}
    for frequency in 2 ** np.arange(0, 8, 0.5):
        phase = frequency * np.log1p(partners)
        features |= {
            f"partners.sin{frequency:.3g}": np.sin(phase),
            f"partners.cos{frequency:.3g}": np.cos(phase),
        }
    return features


def described(context: WindowContext, rules: HistoryConfig) -> Features:
    return own_features(
        context.accounts["numbers"], context.accounts["buckets"], rules.node_features
    )


def _window(graph: WindowGraph) -> Features:
    return {
        "out_degree": graph.total(graph.src),
        "in_degree": graph.total(graph.dst),
        "payees": graph.total(graph.pair_src),
        "payers": graph.total(graph.pair_dst),
        "mutual_partners": graph.total(graph.pair_src, graph.reverse >= 0),
        "out_amount": graph.total(graph.src, graph.size),
        "in_amount": graph.total(graph.dst, graph.size),
    }


def _past(context: WindowContext, rules: HistoryConfig) -> Features:
    accounts, window = context.accounts, context.window.index
    new, start = accounts["first_window"] == NEVER, rules.spec.start(window)
    features = {
        "new": new,
        "age": np.where(new, 0, window - accounts["first_window"]),
        "since_out": elapsed(accounts["last_out"], start, rules),
        "since_in": elapsed(accounts["last_in"], start, rules),
        "known_illicit": accounts["label"] == 1,
        "known_licit": accounts["label"] == 0,
    }
    for n, half_life in enumerate(rules.half_lives):
        sums = tallies(accounts, ACCOUNT_COUNTERS, n)
        for side in ("out", "in"):
            illicit, licit = sums[f"{side}_illicit"], sums[f"{side}_licit"]
            sums[f"{side}_illicit_share"] = ratio(illicit, illicit + licit)
        features |= {f"{name}.{half_life:g}w": values for name, values in sums.items()}
    for short, long in pairwise(range(len(rules.half_lives))):
        features |= _trends(accounts, short, long, rules)
    return features


def _trends(accounts: Records, short: int, long: int, rules: HistoryConfig) -> Features:
    """What two half-lives say together: how old the events are, and whether amounts have grown."""
    quick, slow = (tallies(accounts, ACCOUNT_COUNTERS, n) for n in (short, long))
    half_life = rules.half_lives[short]
    rate = 1 / half_life - 1 / rules.half_lives[long]
    trends = {}
    for side in ("out", "in"):
        count, amount = f"{side}_count", f"{side}_amount"
        for name in (count, f"{side}_illicit", f"{side}_licit"):
            # If all the events were of one age, this would be it.
            trends[f"{name}_age"] = -np.log2(ratio(quick[name], slow[name]).clip(min=1e-6)) / rate
        recent, usual = (np.log1p(ratio(each[amount], each[count])) for each in (quick, slow))
        trends[f"{amount}_growth"] = recent - usual
    return {f"{name}.{half_life:g}w": values for name, values in trends.items()}


def _neighbours(graph: WindowGraph, features: Features) -> Features:
    """Means over payers and over payees apart, since the model's own graph has no direction."""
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
    """Of the values that are not missing."""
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
