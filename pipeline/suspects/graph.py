"""The suspect graph: the recent payments whose first scores were not negligible."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from ...models.core import UNLABELLED, Arrays, fields_of
from ...streams.records import columns
from ...streams.windowing import NEVER
from ..config import SuspectLimits
from ..labels import label_codes, of_kind
from ..state import (
    Keys,
    Positions,
    Records,
    WindowContext,
    as_words,
    copy_of,
    counterparties_in,
    find,
    hash_ids,
    last_of_each,
)

FLOOR = 0.001  # the least first score of a suspect. On AMLGentex 99% of the frauds reach it.
STRONG = 0.1  # the least suspicion of a *strong* suspect
LIKELY = 0.5  # the least score of a suspect that ties alerts into a case
BY_ASSOCIATION = 0.5  # the least suspicion of an unlabelled payment of a confirmed account

# key, src, dst: The hashes of the payment's id and of its accounts.
# added_in: The window at whose close it joined the graph: its own, unless it was recalled.
# amount: Without its sign, or 0.
# first, score: Its first score, and its score as it was last published.
# labelled_in: The window from which `label` counts, or in which an account's last changed.
# src_counterparties, dst_counterparties: How many each account had when the payment joined.
# src_label, dst_label: 1 if that account is confirmed, and 0 if it has been cleared since then.
# may_alert: Whether a revision may raise an alert. Any alert ends that, so there is only one.
ENDS = ("src", "dst")
SUSPECT = np.dtype(
    [
        *[(name, "u8") for name in ("key", *ENDS)],
        *[(name, "i8") for name in ("time", "window", "added_in", "labelled_in")],
        *[(name, "f8") for name in ("amount", "first", "score")],
        *[(f"{end}_counterparties", "f4") for end in ENDS],
        *[(name, "i1") for name in ("label", "src_label", "dst_label")],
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
        labels: The last change of each payment's label, with the window from which it counts.
        account_labels: The same for accounts.
        ends_window: Whether this is the window's last part.
    """

    window: int
    gap: int
    payments: Records
    labels: Records
    account_labels: Records
    ends_window: bool = True

    @classmethod
    def of(
        cls, context: WindowContext, rows: Positions | None = None, *, ends_window: bool = True
    ) -> Self:
        """The evidence of a window, with all of its payments or those at some positions."""
        graph, index = context.graph, context.window.index
        rows = np.arange(len(graph.src)) if rows is None else rows
        payments, (_, counterparties) = np.zeros(len(rows), SUSPECT), counterparties_in(context)
        payments["key"] = hash_ids(context.window.edges["id"].take(rows))
        payments["time"], payments["amount"] = graph.time[rows], graph.magnitude[rows]
        payments["window"] = payments["added_in"] = index
        payments["label"], payments["labelled_in"] = UNLABELLED, NEVER
        for end, nodes in zip(ENDS, (graph.src[rows], graph.dst[rows]), strict=True):
            payments[end] = graph.keys[nodes]
            payments[f"{end}_counterparties"] = counterparties[nodes]
            payments[f"{end}_label"] = np.where(context.confirmed[nodes], 1, UNLABELLED)
        labels = (_latest(of_kind(context.applied_labels, kind)) for kind in ("edge", "node"))
        return cls(index, context.gap, payments, *labels, ends_window=ends_window)

    def of_suspects(self, rows: Positions, first: NDArray[np.float64]) -> Self:
        """The evidence with only some of its payments, which have these first scores."""
        payments = self.payments.take(rows)
        payments["first"] = payments["score"] = first
        return replace(self, payments=payments)

    def arrays(self) -> Arrays:
        given = fields_of(self).items()
        return {k: as_words(v) if isinstance(v, np.ndarray) else v for k, v in given}

    @classmethod
    def of_arrays(cls, arrays: Arrays) -> Self:
        kinds = {"payments": SUSPECT, "labels": _LABEL, "account_labels": _LABEL}
        return cls(**arrays | {k: arrays[k].reshape(-1).view(kind) for k, kind in kinds.items()})


def _latest(applied: pa.Table) -> Records:
    labels = np.zeros(len(applied), _LABEL)
    if not len(applied):
        return labels
    labels["key"], labels["label"] = hash_ids(applied["id"]), label_codes(applied)
    labels["window"] = columns.array(applied, "applied_window")
    return labels.take(last_of_each(labels["key"].copy()))


def has_confirmed_account(suspects: Records) -> NDArray[np.bool_]:
    return (suspects["src_label"] == 1) | (suspects["dst_label"] == 1)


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
        """Each suspect's label if it has one, and else its first score or `BY_ASSOCIATION`."""
        least = BY_ASSOCIATION * has_confirmed_account(self.records)
        unlabelled = np.maximum(self.records["first"], least)
        return np.where(self.labels == UNLABELLED, unlabelled, self.labels)

    def likely_pairs(self, hub: int) -> Keys:
        """The accounts [n, 2] of the known and the likely frauds that have yet to raise an alert.

        They are of the last half of `limits.over`, and neither account has `hub` counterparties.
        """
        records = self.records
        is_likely = np.where(self.labels == UNLABELLED, records["score"], self.labels) >= LIKELY
        records = records.compress(is_likely & records["may_alert"])
        busiest = np.maximum(*(records[f"{end}_counterparties"] for end in ENDS))
        is_recent = records["window"] >= self.window - self.limits.over // 2
        records = records.compress(is_recent & (busiest < hub))
        return np.column_stack([records[end] for end in ENDS])

    def choose(self, window: int, first: NDArray[np.float64], held: NDArray[np.bool_]) -> Positions:
        """Which of a window's payments become suspects, given their first scores.

        A payment must reach the floor, and be among the `quota` highest of the last period. So a
        flood raises the bar, and does not push the weeks before it out of the graph.

        Args:
            held: Which are of a confirmed account. They rank as strong suspects at least.
        """
        quota, added = self.limits.quota, self.records["added_in"]
        recent = self.records[np.searchsorted(added, window - self.limits.period + 1) :]
        recent = np.maximum(recent["first"], STRONG * has_confirmed_account(recent))
        rank = np.maximum(first, STRONG * held)
        chosen = np.flatnonzero(rank >= FLOOR)
        if len(recent) + len(chosen) > quota:
            highest = np.argsort(-np.append(recent, rank[chosen]), kind="stable")[:quota]
            chosen = chosen[np.sort(highest[highest >= len(recent)]) - len(recent)]
        return chosen

    def at(self, window: int) -> "SuspectGraph":
        """The graph at the close of a window that has payments, without what has grown too old."""
        expired = np.searchsorted(self.records["added_in"], window - self.limits.memory)
        return SuspectGraph(self.limits, self.records[expired:], window)

    def joined_by(self, new: Records) -> "SuspectGraph":
        """The graph with some new suspects, for which the oldest make room."""
        words = np.concatenate([as_words(self.records), as_words(new)])[-self.limits.most :]
        return replace(self, records=words.reshape(-1).view(SUSPECT))

    def labelled(self, evidence: Evidence, horizon: int) -> tuple["SuspectGraph", Positions]:
        """The graph with the evidence's labels, and the suspects that those have changed.

        Args:
            horizon: The windows for which an id names one edge.
        """
        named, labels = self._named("key", evidence.labels, "label")
        age = labels["window"] - self.records["window"][named]
        is_own = (age >= 1) & (age <= max(horizon, 1))
        changed, labels = named[is_own], labels.compress(is_own)
        graph = self.changed(changed, label=labels["label"], labelled_in=labels["window"])
        for end in ENDS:
            named, labels = self._named(end, evidence.account_labels, f"{end}_label")
            is_earlier = self.records["added_in"][named] <= labels["window"]
            named, labels = named[is_earlier], labels.compress(is_earlier)
            since = np.maximum(graph.records["labelled_in"][named], labels["window"])
            graph = graph.changed(named, labelled_in=since, **{f"{end}_label": labels["label"]})
            changed = np.union1d(changed, named)
        return graph, changed

    def _named(self, key: str, labels: Records, stored: str) -> tuple[Positions, Records]:
        """The suspects whose `key` has one of some labels, other than that `stored`, and those."""
        if not len(labels):
            return np.empty(0, np.int64), labels
        found = find(labels["key"], self.records[key])
        named = np.flatnonzero((found >= 0) & (labels["label"][found] != self.records[stored]))
        return named, labels.take(found[named])

    def changed(self, suspects: Positions, **values: object) -> "SuspectGraph":
        """The graph with other values in some fields of some suspects."""
        if not len(suspects):
            return self
        records = copy_of(self.records)
        for name, each in values.items():
            records[name][suspects] = each
        return replace(self, records=records)
