"""An edge's features: its amount and timing against its accounts' habits, and its pair's past."""

import numpy as np
from numpy.typing import NDArray

from ....models.core.jit import kernel
from ....streams.records import columns
from ....streams.windowing.spec import NEVER
from ...config.history import HistoryConfig
from ...scoring.history import ACCOUNT_COUNTERS, PAIR_COUNTERS, WindowContext
from ...state.categories import buckets
from .common import Features, own_features, ratio, tallies

Whole = NDArray[np.int64]


def edge_features(context: WindowContext, rules: HistoryConfig) -> Features:
    return _amounts(context) | _pairs(context) | _timing(context, rules) | described(context, rules)


def described(context: WindowContext, rules: HistoryConfig) -> Features:
    edges, names = context.window.edges, rules.edge_features
    numbers = columns.to_matrix(edges, len(names.numbers))
    own = own_features(numbers, buckets(edges, len(names.categories)), names)
    return {"amount": context.graph.amount} | own


def _amounts(context: WindowContext) -> Features:
    graph, past = context.graph, tallies(context.accounts, ACCOUNT_COUNTERS)
    size, log_size = graph.size, np.log1p(np.abs(graph.amount))
    usual = {side: ratio(past[f"{side}_amount"], past[f"{side}_count"]) for side in ("out", "in")}
    today = {
        side: ratio(graph.total(node, size), graph.total(node))
        for side, node in (("out", graph.src), ("in", graph.dst))
    }
    references = {
        "src_usual": (usual["out"], graph.src),
        "dst_usual": (usual["in"], graph.dst),
        "src_received": (today["in"], graph.src),
        "dst_sent": (today["out"], graph.dst),
    }
    return {
        f"amount_over_{name}": log_size - np.log1p(by_node)[node]
        for name, (by_node, node) in references.items()
    }


def _pairs(context: WindowContext) -> Features:
    graph = context.graph
    repeats = np.bincount(graph.pair)
    features = {"pair.edges": repeats, "reverse.edges": np.append(repeats, 0)[graph.reverse]}
    for name, records in (("pair", context.pairs), ("reverse", context.reverse_pairs)):
        features |= {f"{name}.past_{k}": v for k, v in tallies(records, PAIR_COUNTERS).items()}
    per_edge = {name: values[graph.pair] for name, values in features.items()}
    return per_edge | {"self_transfer": graph.src == graph.dst}


def _timing(context: WindowContext, rules: HistoryConfig) -> Features:
    graph, accounts = context.graph, context.accounts
    # Whose edges are looked at, whose each edge asks about, and their last before this window.
    questions = {
        "src_sent": (graph.src, graph.src, accounts["last_out"][graph.src]),
        "src_received": (graph.dst, graph.src, accounts["last_in"][graph.src]),
        "dst_sent": (graph.src, graph.dst, accounts["last_out"][graph.dst]),
        "dst_received": (graph.dst, graph.dst, accounts["last_in"][graph.dst]),
        "reverse": (
            graph.pair,
            graph.reverse[graph.pair],
            context.reverse_pairs["last"][graph.pair],
        ),
    }
    features = {
        "position": (graph.time - rules.spec.start(context.window.index)) / rules.spec.length
    }
    time, owners = graph.time.copy(), max(len(graph.keys), len(graph.pair_src))
    for name, question in questions.items():
        gaps = _gaps(*question, time, owners, rules.axis.second)
        features[f"since_{name}"], features[f"until_{name}"] = gaps
    return features


@kernel
def _gaps(
    owner: Whole, asked: Whole, in_history: Whole, time: Whole, owners: int, unit: int
) -> NDArray[np.float32]:
    """For each edge, how long since the last edge of the owner that it asks about, and how long
    until the next. An owner of −1 has none."""
    gaps, nearest = np.empty((2, len(time)), np.float32), np.full(owners + 1, NEVER)
    for e in range(len(time)):
        previous = max(nearest[asked[e]], in_history[e])
        gaps[0, e] = np.nan if previous == NEVER else (time[e] - previous) / unit
        nearest[owner[e]] = time[e]
    nearest[:] = NEVER
    for e in range(len(time) - 1, -1, -1):
        following = nearest[asked[e]]
        gaps[1, e] = np.nan if following == NEVER else (following - time[e]) / unit
        nearest[owner[e]] = time[e]
    return gaps
