"""Features of a window's own graph, which need little or no history.

Feature sets 1 and 2 share them. The first half of this module computes their columns. The second
half declares them as `FeatureSpec`s, which put their values into words for an analyst.
"""

import math
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...models.core import inline, kernel
from ...streams.windowing import NEVER
from ..config import HistoryConfig
from ..state import WindowGraph
from ..state.memory import SIDES
from .formatting import count, counted, duration, money, number, share
from .spec import Columns, FeatureSpec, Unit, Values

# Decayed counts below this are rounding error, or too old to say anything.
_NEGLIGIBLE = 1e-5


def ratio(part: NDArray[Any], whole: NDArray[Any]) -> NDArray[Any]:
    """`part / whole`, or NaN where `whole` is next to nothing."""
    return part / np.where(whole > _NEGLIGIBLE, whole, np.nan)


@inline
def ratio_of_two(part: Any, whole: Any) -> Any:
    """`ratio` for two float32 scalars, to be called from a Numba kernel."""
    return part / whole if whole > np.float32(_NEGLIGIBLE) else np.float32(np.nan)


Integers = NDArray[np.int64]

# For each edge, `timing` measures the time to the nearest other edge of each of these kinds.
# "src_received" is a payment that the edge's payer received, and "reverse" is one from its payee
# back to its payer.
NEAREST = ("src_sent", "src_received", "dst_sent", "dst_received", "reverse")


def degrees(graph: WindowGraph) -> Columns:
    """Each node's payments, counterparties and money in the window, by direction."""
    return {
        "out_degree": graph.total(graph.src),
        "in_degree": graph.total(graph.dst),
        "payees": graph.total(graph.pair_src),
        "payers": graph.total(graph.pair_dst),
        "mutual_partners": graph.total(graph.pair_src, graph.reverse >= 0),
        "out_amount": graph.total(graph.src, graph.moved),
        "in_amount": graph.total(graph.dst, graph.moved),
    }


def neighbour_means(graph: WindowGraph, features: Columns) -> Columns:
    """Each feature's mean over a node's payers, and its mean over the node's payees.

    The model's graph is undirected, so it cannot tell the two groups apart by itself.
    """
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
    """For each edge, the time since its `asked` owner's previous edge and until the next: [2, E].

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


VERBS = {"out": "made", "in": "received"}
_GROUPS = {
    "payers": "the accounts that paid {account} in this window",
    "payees": "the accounts that {account} paid in this window",
}
NEAREST_WORDS = {
    "src_sent": "that the payer made",
    "src_received": "that the payer received",
    "dst_sent": "that the payee made",
    "dst_received": "that the payee received",
    "reverse": "back from the payee",
}
DIRECTIONS = {"pair": "from the payer to the payee", "reverse": "back from the payee"}
SELF_TRANSFER = FeatureSpec.single("self_transfer", "payer and payee are one account", "flag")


def of_nodes(past_count: str, illicit_share: str, *, stepped: bool) -> Iterator[FeatureSpec]:
    """Declare a node's features: its payments in the window, its label, and its neighbours' means.

    Args:
        past_count: The feature set's column of earlier payments, without its "out_" or "in_".
        illicit_share: Its column of their illicit share, also without that prefix.
        stepped: Whether the stream's time is in steps, and not in dates.
    """
    for side in SIDES:
        yield from _payments(side, stepped=stepped)
    for group in _GROUPS:
        yield from _neighbours(group, past_count, illicit_share)
    mutual = "accounts that both paid and were paid by {account} in this window"
    yield FeatureSpec.single("mutual_partners", mutual, "count")
    known = ("known_illicit", "known_licit")
    yield FeatureSpec("label", "the label on {account} itself", "flag", known, _label)


def of_edges(*, stepped: bool) -> Iterator[FeatureSpec]:
    """Declare an edge's features: its amount and time, against the window's other edges."""
    yield amount_against("src_received", "the mean that the payer got in this window")
    yield amount_against("dst_sent", "the mean that the payee paid in this window")
    for name, direction in DIRECTIONS.items():
        description = f"payments {direction} in this window"
        yield FeatureSpec(f"{name}_count", description, "count", (f"{name}.edges",))
    for name in NEAREST_WORDS:
        yield _gaps_spec(name, stepped=stepped)
    yield SELF_TRANSFER
    yield FeatureSpec(
        "position", "how far into its window it came", "share", ("position",), _position
    )


def amount_against(reference: str, words: str, *more_columns: str) -> FeatureSpec:
    """Declare the column `amount_over_<reference>`, which is `log1p(amount) − log1p(usual)`.

    `words` name the usual amount for an analyst, such as "what the payer usually pays".
    """
    column = f"amount_over_{reference}"

    def phrase(values: Values) -> str:
        # For small amounts the column is no ratio.
        size = abs(values["amount"])
        log_usual = math.log1p(size) - values[column]
        if math.isnan(log_usual):
            return "unknown"
        if log_usual <= 1e-6 * math.log1p(size):  # within the column's rounding
            return f"{money(size)} against 0"
        return f"{number(size / math.expm1(min(log_usual, 700)))} times"

    description, columns = f"the amount against {words}", (column, *more_columns)
    return FeatureSpec(column, description, "number", columns, phrase, also_reads=("amount",))


def _label(values: Values) -> str:
    if values["known_illicit"]:
        return "illicit"
    return "licit" if values["known_licit"] else "none"


def _payments(side: str, *, stepped: bool) -> Iterator[FeatureSpec]:
    """Declare the features of the payments that an account made ("out") or received ("in")."""
    verb, partners = VERBS[side], "payees" if side == "out" else "payers"
    payments = f"payments that {{account}} {verb}"

    def degree(values: Values) -> str:
        text, others = count(values[f"{side}_degree"]), values[partners]
        link = "to" if side == "out" else "from"
        return f"{text}, {link} {counted(others, 'account')}" if others else text

    yield FeatureSpec(
        name=f"{side}_degree",
        description=f"{payments} in this window",
        unit="count",
        columns=(f"{side}_degree", partners),
        phrase=degree,
    )
    yield FeatureSpec.single(f"{side}_amount", f"the sum of the {payments} in this window", "money")
    yield FeatureSpec(
        name=f"since_{side}",
        description=f"time since {{account}} last {verb} a payment, at this window's start",
        unit="duration",
        columns=(f"since_{side}",),
        phrase=lambda values: duration(values[f"since_{side}"], stepped=stepped),
    )


def _neighbours(group: str, past_count: str, illicit_share: str) -> Iterator[FeatureSpec]:
    """Declare the means over an account's payers, or over its payees."""
    whom = _GROUPS[group]

    def both_sides(measure: str) -> tuple[str, ...]:
        return tuple(f"{group}.{side}_{measure}" for side in SIDES)

    def listed(values: Values, measure: str, format: Callable[[float], str], *verbs: str) -> str:
        sides = zip((values[column] for column in both_sides(measure)), verbs, strict=True)
        known = [f"{format(value)} {verb}" for value, verb in sides if not math.isnan(value)]
        return ", ".join(known) or "unknown"

    def mean(name: str, what: str, unit: Unit, measure: str) -> FeatureSpec:
        format, verb = (money, "paid") if unit == "money" else (count, "made")
        return FeatureSpec(
            name=f"{group}_{name}",
            description=f"{what} {whom}, on average",
            unit=unit,
            columns=both_sides(measure),
            phrase=lambda values: listed(values, measure, format, verb, "received"),
        )

    def illicit(values: Values) -> str:
        text = listed(values, illicit_share, share, "of those they made", "of those they received")
        known = values[f"{group}.known_illicit"]
        return f"{text}; {share(known)} of the accounts are illicit" if known > 0 else text

    yield FeatureSpec(
        name=f"{group}_illicit",
        description=f"illicit payments in the past of {whom}",
        unit="share",
        columns=(f"{group}.known_illicit", *both_sides(illicit_share)),
        phrase=illicit,
    )
    yield FeatureSpec(f"{group}_new", f"new ones among {whom}", "share", (f"{group}.new",))
    yield mean("degree", "payments of", "count", "degree")
    yield mean("amount", "money moved by", "money", "amount")
    yield mean("past_count", "earlier payments of", "count", past_count)


def _gaps_spec(name: str, *, stepped: bool) -> FeatureSpec:
    columns = (f"since_{name}", f"until_{name}")

    def phrase(values: Values) -> str:
        since, until = (values[column] for column in columns)
        if since < 0:
            return f"one {duration(-since, stepped=stepped)} after, as this one came late"
        before = "none" if math.isnan(since) else duration(since, stepped=stepped)
        if math.isnan(until):
            return f"{before} before, none later in this window"
        return f"{before} before, {duration(until, stepped=stepped)} after"

    description = f"the nearest other payments {NEAREST_WORDS[name]}"
    return FeatureSpec(f"gaps_{name}", description, "duration", columns, phrase)


def _position(values: Values) -> str:
    part = values["position"]
    return "it belongs before it, and came late" if part < 0 else share(part)
