"""An edge's features: its amount and timing against its accounts' habits, and its pair's past."""

import numpy as np
from numpy.typing import NDArray

from ...streams import columns
from ...streams.windows.spec import NEVER
from ..history.categories import buckets
from ..history.history import ACCOUNT_TALLIES, PAIR_TALLIES, Observation
from ..history.rules import HistoryRules
from .common import Features, elapsed, own_features, ratio, tallies


def edge_features(seen: Observation, rules: HistoryRules) -> Features:
    return _amounts(seen) | _pairs(seen) | _timing(seen, rules) | described(seen, rules)


def described(seen: Observation, rules: HistoryRules) -> Features:
    edges, names = seen.window.edges, rules.edge_features
    numbers = columns.to_matrix(edges, len(names.numbers))
    own = own_features(numbers, buckets(edges, len(names.categories)), names)
    return {"amount": seen.graph.amount} | own


def _amounts(seen: Observation) -> Features:
    graph, past = seen.graph, tallies(seen.accounts, ACCOUNT_TALLIES)
    size, log_size = graph.size, np.log1p(np.abs(graph.amount))
    usual = {side: ratio(past[f"{side}_amount"], past[f"{side}_count"]) for side in ("out", "in")}
    today = {
        side: ratio(graph.total(node, size), graph.total(node))
        for side, node in (("out", graph.src), ("in", graph.dst))
    }
    references = {
        "src_usual": usual["out"][graph.src],
        "dst_usual": usual["in"][graph.dst],
        "src_received": today["in"][graph.src],
        "dst_sent": today["out"][graph.dst],
    }
    return {f"amount_over_{name}": log_size - np.log1p(each) for name, each in references.items()}


def _pairs(seen: Observation) -> Features:
    graph = seen.graph
    repeats = np.bincount(graph.pair)
    features = {"pair.edges": repeats, "reverse.edges": np.append(repeats, 0)[graph.reverse]}
    for name, records in (("pair", seen.pairs), ("reverse", seen.reverse_pairs)):
        features |= {f"{name}.past_{k}": v for k, v in tallies(records, PAIR_TALLIES).items()}
    per_edge = {name: values[graph.pair] for name, values in features.items()}
    return per_edge | {"self_transfer": graph.src == graph.dst}


def _timing(seen: Observation, rules: HistoryRules) -> Features:
    graph, accounts = seen.graph, seen.accounts
    sent, received = _Timeline(graph.src, graph.time), _Timeline(graph.dst, graph.time)
    on_pair = _Timeline(graph.pair, graph.time)
    questions = {
        "src_sent": (sent, graph.src, accounts["last_out"][graph.src]),
        "src_received": (received, graph.src, accounts["last_in"][graph.src]),
        "dst_sent": (sent, graph.dst, accounts["last_out"][graph.dst]),
        "dst_received": (received, graph.dst, accounts["last_in"][graph.dst]),
        "reverse": (on_pair, graph.reverse[graph.pair], seen.reverse_pairs["last"][graph.pair]),
    }
    features = {"position": (graph.time - rules.spec.start(seen.window.index)) / rules.spec.length}
    for name, (timeline, owner, in_history) in questions.items():
        previous, following = timeline.around(owner)
        features[f"since_{name}"] = elapsed(np.maximum(previous, in_history), graph.time, rules)
        features[f"until_{name}"] = elapsed(graph.time, following, rules)
    return features


class _Timeline:
    """A window's edges, grouped by an owner such as their sender."""

    def __init__(self, owner: NDArray[np.int64], time: NDArray[np.int64]) -> None:
        self._time, self._count = time, max(len(time), 1)
        events = np.sort(owner * self._count + np.arange(len(time)))
        self._events = np.concatenate([[NEVER], events, [-NEVER]])

    def around(self, owner: NDArray[np.int64]) -> list[NDArray[np.int64]]:
        """The times of each owner's edges just before and just after edge `i`, or NEVER."""
        here = owner * self._count + np.arange(len(owner))
        after = np.searchsorted(self._events, here, side="right")
        before = after - 1 - (self._events[after - 1] == here)
        found = [np.divmod(self._events[place], self._count) for place in (before, after)]
        return [np.where(whose == owner, self._time[edge], NEVER) for whose, edge in found]
