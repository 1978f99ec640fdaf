"""Features of a window's own graph, which need little or no history. Sets 1 and 2 share them."""

import numpy as np
from numpy.typing import NDArray

from ...models.core.jit import kernel
from ...streams.windowing.spec import NEVER
from ..config.history import HistoryConfig
from ..state.window_graph import WindowGraph
from .ratio import ratio
from .spec import Columns

Integers = NDArray[np.int64]

# The kinds of other edge to the nearest of which `timing` measures each edge's gaps.
NEAREST = ("src_sent", "src_received", "dst_sent", "dst_received", "reverse")


def degrees(graph: WindowGraph) -> Columns:
    """Each node's payments, counterparties and money in the window, by direction."""
    return {
        "out_degree": graph.total(graph.src),
        "in_degree": graph.total(graph.dst),
        "payees": graph.total(graph.pair_src),
        "payers": graph.total(graph.pair_dst),
        "mutual_partners": graph.total(graph.pair_src, graph.reverse >= 0),
        "out_amount": graph.total(graph.src, graph.magnitude),
        "in_amount": graph.total(graph.dst, graph.magnitude),
    }


def neighbour_means(graph: WindowGraph, features: Columns) -> Columns:
    """The means over a node's payers and over its payees, since the model has no direction."""
    means, values = {}, np.stack(list(features.values()), axis=1, dtype=np.float64)
    for group, node, neighbour in (
        ("payers", graph.pair_dst, graph.pair_src),
        ("payees", graph.pair_src, graph.pair_dst),
    ):
        by_feature = _means(values, node, neighbour).T
        means |= {f"{group}.{name}": each for name, each in zip(features, by_feature, strict=True)}
    return means


def idle_times(last: dict[str, Integers], start: int, second: int) -> Columns:
    """The time from each node's `last` payment on each side to the window's `start`."""
    return {
        f"since_{side}": np.where(time == NEVER, np.nan, (start - time) / second)
        for side, time in last.items()
    }


def amounts(graph: WindowGraph) -> Columns:
    """Each edge's amount against the mean of its payer's receipts, and of its payee's payments."""
    log_size, columns = np.log1p(np.abs(graph.amount)), {}
    for name, owner, end in (
        ("src_received", graph.dst, graph.src),
        ("dst_sent", graph.src, graph.dst),
    ):
        mean = ratio(graph.total(owner, graph.magnitude), graph.total(owner))
        columns[f"amount_over_{name}"] = log_size - np.log1p(mean)[end]
    return columns


def repeats(graph: WindowGraph) -> Columns:
    """For each edge, how many edges its pair has in the window, and how many go the other way."""
    edges = np.bincount(graph.pair)
    by_pair = {"pair.edges": edges, "reverse.edges": np.append(edges, 0)[graph.reverse]}
    return {name: values[graph.pair] for name, values in by_pair.items()}


def timing(
    graph: WindowGraph, start: int, config: HistoryConfig, in_history: dict[str, Integers]
) -> Columns:
    """Each edge's place in the window from `start`, and its gaps to five kinds of other edge.

    `in_history` has, for each kind and each edge, the time of the last such edge before the window.
    """
    kinds = {
        "src_sent": (graph.src, graph.src),
        "src_received": (graph.dst, graph.src),
        "dst_sent": (graph.src, graph.dst),
        "dst_received": (graph.dst, graph.dst),
        "reverse": (graph.pair, graph.reverse[graph.pair]),
    }
    columns = {"position": (graph.time - start) / config.spec.length}
    time, owners = graph.time.copy(), max(len(graph.keys), len(graph.pair_src))
    for name, (owner, asked) in kinds.items():
        both = _gaps(owner, asked, in_history[name], time, owners, config.axis.second)
        columns[f"since_{name}"], columns[f"until_{name}"] = both
    return columns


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
