"""The suspect graph: the recent payments whose first scores were not negligible."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import NDArray

from ...models.core import UNLABELLED
from ...streams.records import columns
from ...streams.windowing import NEVER
from ..config import SuspectLimits
from ..labels import label_codes, of_kind
from ..state import Positions, Records, WindowContext, as_words, find, hash_ids, last_of_each

FLOOR = 0.001  # the least first score of a suspect. On AMLGentex 99% of the frauds reach it.
STRONG = 0.1  # the least suspicion of a *strong* suspect

# key, src, dst: The hashes of the payment's id and of its accounts.
# amount: Without its sign, or 0.
# first, score: Its first score, and its score as it was last published.
# labelled_in: The window from which `label` counts.
# may_alert: Whether a revision may raise an alert. Any alert ends that, so there is only one.
SUSPECT = np.dtype(
    [
        *[(name, "u8") for name in ("key", "src", "dst")],
        *[(name, "i8") for name in ("time", "window", "labelled_in")],
        *[(name, "f8") for name in ("amount", "first", "score")],
        ("label", "i1"),
        ("may_alert", "?"),
    ],
    align=True,
)
_LABEL = np.dtype([("key", "u8"), ("window", "i8"), ("label", "i1")], align=True)


@dataclass(frozen=True, slots=True)
class Evidence:
    """What a closed window, or one part of it, brings to the graph besides its first scores.

    Attributes:
        gap: The windows since the last one that had payments.
        payments: `SUSPECT` records, without their scores.
        labels: The labels on payments that have changed, each with the window from which it counts.
        ends_window: Whether this is the window's last part.
    """

    window: int
    gap: int
    payments: Records
    labels: Records
    ends_window: bool = True

    @classmethod
    def of(
        cls, context: WindowContext, rows: Positions | None = None, *, ends_window: bool = True
    ) -> Self:
        """The evidence of a window, with all of its payments or those at some positions."""
        graph, index = context.graph, context.window.index
        rows = np.arange(len(graph.src)) if rows is None else rows
        payments = np.zeros(len(rows), SUSPECT)
        payments["key"] = hash_ids(context.window.edges["id"].take(rows))
        payments["src"], payments["dst"] = graph.keys[graph.src[rows]], graph.keys[graph.dst[rows]]
        payments["time"], payments["amount"] = graph.time[rows], graph.magnitude[rows]
        payments["window"], payments["label"], payments["labelled_in"] = index, UNLABELLED, NEVER
        applied = of_kind(context.applied_labels, "edge")
        labels = np.zeros(len(applied), _LABEL)
        labels["key"], labels["label"] = hash_ids(applied["id"]), label_codes(applied)
        labels["window"] = columns.array(applied, "applied_window")
        return cls(index, context.gap, payments, labels, ends_window)


@dataclass(frozen=True)
class SuspectGraph:
    """`SUSPECT` records, in the order in which they came. Each change gives a new graph.

    It holds at most `limits.most` records, of the last `limits.memory` windows. The oldest go
    first, so the graph is always the end of what has been added to it.

    Attributes:
        window: The window at whose close it stands.
    """

    limits: SuspectLimits
    records: Records = field(default_factory=lambda: np.empty(0, SUSPECT))
    window: int = NEVER

    def __len__(self) -> int:
        return len(self.records)

    @cached_property
    def labels(self) -> NDArray[np.int8]:
        """Each suspect's label, as far as it counts by now."""
        counts = self.records["labelled_in"] <= self.window
        return np.where(counts, self.records["label"], np.int8(UNLABELLED))

    @cached_property
    def suspicion(self) -> NDArray[np.float64]:
        """Each suspect's label if it has one, and else its first score."""
        return np.where(self.labels == UNLABELLED, self.records["first"], self.labels)

    def choose(self, window: int, first: NDArray[np.float64]) -> Positions:
        """Which of a window's payments become suspects, given their first scores.

        A payment must reach the floor, and be among the `quota` highest of the last period. So a
        flood raises the bar, and does not push the weeks before it out of the graph.
        """
        quota, windows = self.limits.quota, self.records["window"]
        recent = self.records["first"][np.searchsorted(windows, window - self.limits.period + 1) :]
        chosen = np.flatnonzero(first >= FLOOR)
        if len(recent) + len(chosen) > quota:
            highest = np.argsort(-np.append(recent, first[chosen]), kind="stable")[:quota]
            chosen = chosen[np.sort(highest[highest >= len(recent)]) - len(recent)]
        return chosen

    def at(self, window: int, new: Records) -> "SuspectGraph":
        """The graph at a window's close, with some new suspects and without the oldest."""
        expired = np.searchsorted(self.records["window"], window - self.limits.memory)
        words = np.concatenate([as_words(self.records[expired:]), as_words(new)])
        return SuspectGraph(self.limits, _records(words[-self.limits.most :]), window)

    def labelled(self, labels: Records, horizon: int) -> tuple["SuspectGraph", Positions]:
        """The graph with some `Evidence.labels`, and the suspects whose labels they have changed.

        Args:
            horizon: The windows for which an id names one edge.
        """
        if not (len(labels) and len(self)):
            return self, np.empty(0, np.int64)
        labels = labels.take(last_of_each(labels["key"].copy()))
        label = find(labels["key"], self.records["key"])
        named = np.flatnonzero(label >= 0)
        labels, before = labels.take(label[named]), self.records.take(named)
        age = labels["window"] - before["window"]
        changes = (age >= 1) & (age <= max(horizon, 1)) & (labels["label"] != before["label"])
        named, labels = named[changes], labels.compress(changes)
        return self.changed(named, label=labels["label"], labelled_in=labels["window"]), named

    def changed(self, suspects: Positions, **values: object) -> "SuspectGraph":
        """The graph with other values in some fields of some suspects."""
        if not len(suspects):
            return self
        records = _records(as_words(self.records).copy())
        for name, each in values.items():
            records[name][suspects] = each
        return replace(self, records=records)


def _records(words: NDArray[np.int64]) -> Records:
    return words.reshape(-1).view(SUSPECT)
