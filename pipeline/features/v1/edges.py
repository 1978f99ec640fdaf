"""An edge's features: its amount and timing against its accounts' habits, and its pair's past."""

import numpy as np
from numpy.typing import NDArray

from ....models.core.jit import kernel
from ....streams.windowing.spec import NEVER
from ...config.history import HistoryConfig
from ...state.accounts import ACCOUNT_COUNTERS
from ...state.pairs import PAIR_COUNTERS, PairState
from ...state.window_context import WindowContext
from ..spec import Columns
from .counters import counters, ratio

Integers = NDArray[np.int64]


def compute(context: WindowContext, config: HistoryConfig) -> Columns:
    """The columns that `edge_specs` declares."""
    return _amounts(context) | _pairs(context) | _timing(context, config)


def _amounts(context: WindowContext) -> Columns:
    graph, past = context.graph, counters(context.accounts, ACCOUNT_COUNTERS)
    size, log_size = graph.magnitude, np.log1p(np.abs(graph.amount))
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


def _pairs(context: WindowContext) -> Columns:
    graph, past = context.graph, context.view(PairState)
    repeats = np.bincount(graph.pair)
    features = {"pair.edges": repeats, "reverse.edges": np.append(repeats, 0)[graph.reverse]}
    for name, records in (("pair", past.forward), ("reverse", past.reverse)):
        features |= {f"{name}.past_{k}": v for k, v in counters(records, PAIR_COUNTERS).items()}
    per_edge = {name: values[graph.pair] for name, values in features.items()}
    return per_edge | {"self_transfer": graph.src == graph.dst}


def _timing(context: WindowContext, config: HistoryConfig) -> Columns:
    graph, accounts = context.graph, context.accounts
    last_reverse = context.view(PairState).reverse["last"]
    # For each kind of neighbouring payment, the first three arguments of `_gaps`.
    kinds = {
        "src_sent": (graph.src, graph.src, accounts["last_out"][graph.src]),
        "src_received": (graph.dst, graph.src, accounts["last_in"][graph.src]),
        "dst_sent": (graph.src, graph.dst, accounts["last_out"][graph.dst]),
        "dst_received": (graph.dst, graph.dst, accounts["last_in"][graph.dst]),
        "reverse": (
            graph.pair,
            graph.reverse[graph.pair],
            last_reverse[graph.pair],
        ),
    }
    features = {
        "position": (graph.time - config.spec.start(context.window.index)) / config.spec.length
    }
    time, owners = graph.time.copy(), max(len(graph.keys), len(graph.pair_src))
    for name, arguments in kinds.items():
        gaps = _gaps(*arguments, time, owners, config.axis.second)
        features[f"since_{name}"], features[f"until_{name}"] = gaps
    return features


@kernel
def _gaps(
    owner: Integers, asked: Integers, in_history: Integers, time: Integers, owners: int, unit: int
) -> NDArray[np.float32]:
    """For each edge, the time since the previous edge of some owner, and until the next.

    Args:
        owner: The account or the pair that each edge belongs to.
        asked: The owner whose edges each edge is compared with, or −1 for none.
        in_history: For each edge, the time of that owner's last edge before this window.
        time: The edges' times, in order.
        owners: How many owners there are.
        unit: The ticks in a unit of the result.
    """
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
