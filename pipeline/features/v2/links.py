"""What is known of a payment's links, such as its device: who else uses each, and its labels.

A link is described by its own counts, and passes nothing on to the accounts that use it. So a hub,
such as a mobile carrier's IP address, costs and weighs no more than any other link.
"""

import math
from collections.abc import Iterator, Sequence
from functools import cache

import numpy as np
from numpy.typing import NDArray

from ....models.core import kernel
from ...state import Records, WindowGraph
from ...state.memory import LINK_HORIZON_HOURS, LINK_MEASURES, LINK_USERS
from ..formatting import share
from ..in_window import ratio_of_two
from ..spec import Block, Columns, FeatureSpec, Phrase, Values
from .activity import Times, capped, ordinal, so_far

_MEASURES = LINK_MEASURES.names or ()
_ILLICIT, _LICIT = map(_MEASURES.index, ("illicit", "licit"))
_USERS = tuple(f"users_{hours}h" for hours in LINK_HORIZON_HOURS)
_AT_CLOSE = (*_USERS[1:], "new_day", "new_month")
_USE = ("count_day", "count_month", "new_day", "new_month", "age", "payer_uses")
_LABELS = ("illicit", "licit", "illicit_share")


def at_arrival(measures: Records, names: tuple[str, ...]) -> Block:
    """The columns of `LINK_MEASURES` [E, links] that were taken as each payment arrived."""
    shape = len(measures), len(names), len(_MEASURES)
    return Block(_columns(names), _values(measures.view(np.float32).reshape(shape)))


@cache
def _columns(names: tuple[str, ...]) -> list[str]:
    return [_column(name, key) for name in names for key in (*_MEASURES, "illicit_share")]


@kernel
def _values(measures: NDArray[np.float32]) -> NDArray[np.float32]:
    edges, links, width = measures.shape
    out = np.empty((links, width + 1, edges), np.float32)
    for n in range(edges):
        for link in range(links):
            out[link, :width, n] = measures[n, link]
            illicit, licit = measures[n, link, _ILLICIT], measures[n, link, _LICIT]
            out[link, width, n] = ratio_of_two(illicit, illicit + licit)
    return out.reshape(links * (width + 1), edges)


def at_close(measures: Records, names: Sequence[str]) -> Columns:
    """The links' columns at the window's end, when a ring's later payments are seen too."""
    return {
        _column(name, f"{key}.close"): measures[key][:, n]
        for n, name in enumerate(names)
        for key in _AT_CLOSE
    }


def by_payer(of_edges: Columns, graph: WindowGraph) -> Columns:
    """For each node, the greatest value of each column among the payments that it made."""
    found = {name: np.full(len(graph.keys), np.nan, np.float32) for name in of_edges}
    for name, values in of_edges.items():
        np.fmax.at(found[name], graph.src, values)
    return found


def specs(
    names: Sequence[str], times: Times, *, of_nodes: bool, at_close: bool = True
) -> Iterator[FeatureSpec]:
    """Declare the columns of `at_arrival` and `at_close`, or of `by_payer` if `of_nodes` is set."""
    for name in names:
        link = f"any one of {{account}}'s {name} links" if of_nodes else f"this {name}"
        yield from _specs(name, link, times, _AT_CLOSE if at_close else ())


def _specs(name: str, link: str, times: Times, at_close: Sequence[str]) -> Iterator[FeatureSpec]:
    def users(own: Values) -> str:
        # The shortest horizon that holds them all says most.
        counts = {hours: own[f"users_{hours}h"] for hours in LINK_HORIZON_HOURS}
        hours = max(counts, key=counts.__getitem__)
        text = f"{capped(counts[hours], LINK_USERS)} in {times.span(hours / 24)}"
        if (later := own.get(f"{_USERS[-1]}.close", 0)) > counts[hours]:
            text += f", and {capped(later, LINK_USERS)} by the window's end"
        return text

    def use(own: Values) -> str:
        first = f"first seen {times.elapsed(own['age'])} ago" if own["age"] else "first seen now"
        payments = so_far(own["count_month"])
        return f"{payments}; {first}; the payer's {ordinal(own['payer_uses'])}"

    def labels(own: Values) -> str:
        if (illicit := so_far(own["illicit"])) == "none":
            return "none"
        return f"{illicit}; {share(own['illicit_share'])} of those labelled"

    for code, description, keys, phrase in (
        ("users", "payers that used", (*_USERS, *(f"{key}.close" for key in at_close)), users),
        ("use", "payments with", _USE, use),
        ("illicit", "illicit payments with", _LABELS, labels),
    ):
        columns = {_column(name, key): key for key in keys}
        yield FeatureSpec(
            name=_column(name, code),
            description=f"{description} {link}",
            unit="count",
            columns=tuple(columns),
            phrase=_with_short_names(phrase, columns),
        )


def _with_short_names(phrase: Phrase, keys: dict[str, str]) -> Phrase:
    def of_columns(values: Values) -> str:
        own = {key: values[column] for column, key in keys.items()}
        return "there is no such link" if math.isnan(next(iter(own.values()))) else phrase(own)

    return of_columns


def _column(link: str, measure: str) -> str:
    return f"link.{link}.{measure}"
