"""The labels that models are fitted to and measured by. Whatever needs a row's label asks here."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import cache
from typing import Any, Self

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from ...models.core import UNLABELLED, Example, GraphSnapshot, Task
from ...streams.records import DAY, DECLINED, columns, status_codes
from ...streams.windowing import FOREVER, NEVER, Window, WindowSpec
from ..config import Config, HistoryConfig
from ..state import EdgeIndex, Keys, Records, WindowContext, hash_ids
from .maturity import Maturity
from .precedence import (
    OPEN,
    LabelLog,
    Positions,
    codes_at,
    for_history,
    label_records,
    last_where,
    matches,
)


@dataclass(frozen=True, slots=True)
class Subjects:
    """Edges or accounts, each in one window. An id alone is not enough to find a label.

    Attributes:
        keys: The hashes of their ids.
        window: The window in which each was scored.
        time: Each edge's own time, in ticks. It is not used for accounts.
        payers: The key of each edge's payer, where the edges are to be fitted or measured.
        declined: Beside `payers`, whether each edge stood as declined at its window's close.
    """

    keys: Keys
    window: NDArray[np.int64]
    time: NDArray[np.int64]
    payers: Keys | None = None
    declined: NDArray[np.bool_] | None = None

    @classmethod
    def with_payers(cls, rows: pa.Table, payers: Keys | None = None) -> Self:
        """As `of`, for a table that also has `status`, and `src` unless its keys are given."""
        payers = hash_ids(rows["src"]) if payers is None else payers
        return replace(cls.of(rows), payers=payers, declined=status_codes(rows) == DECLINED)

    @classmethod
    def of(cls, rows: pa.Table) -> Self:
        """The subjects of a table with `id`, `window` and `time`: edges, scores or alerts."""
        return cls(hash_ids(rows["id"]), columns.array(rows, "window"), columns.array(rows, "time"))

    @classmethod
    def concat(cls, parts: Iterable["Subjects"]) -> Self:
        if not (every := list(parts)):
            return cls(np.empty(0, np.uint64), np.empty(0, np.int64), np.empty(0, np.int64))
        by_field = zip(*map(Subjects._arrays, every), strict=True)
        joined: Any = (
            None if any(each is None for each in own) else np.concatenate(own) for own in by_field
        )
        return cls(*joined)

    def __len__(self) -> int:
        return len(self.keys)

    def take(self, positions: NDArray[np.int64]) -> "Subjects":
        taken: Any = (None if each is None else each[positions] for each in self._arrays())
        return Subjects(*taken)

    def sorted_by_key(self) -> "Subjects":
        return self.take(np.argsort(self.keys))

    def _arrays(self) -> tuple[Any, ...]:
        return self.keys, self.window, self.time, self.payers, self.declined


@dataclass(frozen=True, slots=True)
class HeldLabels:
    """The label that holds for each of some `Subjects`, whatever their maturity.

    Attributes:
        labels: 1, 0 or UNLABELLED.
        in_features: Whether that very label had entered history when the row was scored.
        known_illicit: Whether history had the account as illicit then, rightly or not.
        after_clearance: Whether the row is licit only by a clearance that is dated before it.
    """

    labels: NDArray[np.int8]
    in_features: NDArray[np.bool_]
    known_illicit: NDArray[np.bool_]
    after_clearance: NDArray[np.bool_]


# The label of an account in one window, given that an account can be cleared and then go bad. A
# clearance (the label 0) vouches for every window that began before its date. In later windows the
# account's last label holds. So a conviction (the label 1) reaches back to the last clearance, and
# a clearance overturns the convictions before it.
#
# A withdrawal cancels every label before it. A conviction that is dated at most one window's length
# after a clearance is a correction, and cancels that clearance.


def account_labels(
    row: Positions, labels: Records, accounts: Subjects, spec: WindowSpec
) -> HeldLabels:
    """The label that holds for each account in its window, among those of `LabelLog.find`."""
    count, code, window = len(accounts), labels["label"], accounts.window[row]

    withdrawn = np.arange(len(row)) < last_where(row, code == UNLABELLED, count)[row]
    cancelled = withdrawn | _is_corrected(row, labels, spec)
    vouches = (code == 0) & ~cancelled & (window <= spec.index(labels["known_at"] - 1))

    clearance = last_where(row, vouches, count)
    holding = np.where(clearance >= 0, clearance, last_where(row, np.ones_like(vouches), count))
    held, applied = codes_at(labels, holding), labels["window"] <= window
    return HeldLabels(
        labels=held,
        in_features=np.append(applied, False)[holding],
        known_illicit=codes_at(labels, last_where(row, applied, count)) == 1,
        after_clearance=(held == 0) & (clearance < 0),
    )


def _is_corrected(row: Positions, labels: Records, spec: WindowSpec) -> NDArray[np.bool_]:
    """Whether a conviction follows each label within a window's length."""
    convictions = np.flatnonzero(labels["label"] == 1)
    following = np.searchsorted(convictions, np.arange(len(row)))
    exists = following < len(convictions)
    conviction = np.append(convictions, 0)[following]
    soon = labels["known_at"][conviction] <= labels["known_at"] + spec.length
    return exists & (row[conviction] == row) & soon


# The label of an edge, given that its id may be reused once it has left `history.label_horizon`. A
# label is about the first edge with its id that has not left the horizon when the label is
# delivered or, if all have left it, about the last. An edge that is dated well after the label does
# not count. Of the labels about an edge, the last holds.

# How far a label may be dated before its edge. A day and a half covers a date without a time, even
# if it is read in the wrong zone.
_MAX_LEAD = 3 * DAY // 2
_MAX_LEAD_WINDOWS = 2  # on a stream of steps

# Gives the edges in a range of windows that have any of some keys. It may give others too.
EdgeFinder = Callable[[Keys, range], Subjects]


def earliest_known_at(time: NDArray[np.int64], config: HistoryConfig) -> NDArray[np.int64]:
    """The earliest date that a label can have and still be about an edge dated `time`."""
    if config.axis.stepped:
        spec = config.spec
        return spec.origin + (spec.index(time) - _MAX_LEAD_WINDOWS) * spec.length
    return time - _MAX_LEAD


def max_lead_windows(config: HistoryConfig) -> int:
    """The most windows by which a label's date can precede its edge's."""
    return _MAX_LEAD_WINDOWS if config.axis.stepped else config.spec.count(_MAX_LEAD)


def labels_about_edges(
    log: LabelLog, edges: Subjects, config: HistoryConfig, find_edges: EdgeFinder, now: int
) -> tuple[Positions, Records]:
    """Find each edge's labels, leaving out those about other edges with its id, up to `now`.

    `find_edges` is called only for labels that were delivered before their edge or past its
    horizon, since no other edge can have a claim to the rest.
    """
    row, labels = log.find(edges.keys)
    keys, known_at, delivered = labels["key"], labels["known_at"], labels["window"]
    window, horizon = edges.window[row], config.label_horizon
    own = known_at >= earliest_known_at(edges.time[row], config)

    def leave_to_others(doubtful: NDArray[np.bool_], first: NDArray, last: NDArray) -> None:
        """Disown each `doubtful` label that fits another edge in its windows `first` to `last`."""
        if not len(positions := np.flatnonzero(doubtful & (first <= last))):
            return
        searched = range(first[positions].min(), last[positions].max() + 1)
        others = find_edges(keys[positions], searched).sorted_by_key()
        pair, other = matches(keys[positions], others.keys)
        label, others = positions[pair], others.take(other)
        fits = (first[label] <= others.window) & (others.window <= last[label])
        own[label[fits & (known_at[label] >= earliest_known_at(others.time, config))]] = False

    leave_to_others(own, delivered - horizon, window - horizon - 1)
    past_horizon = own & (delivered > window + horizon)
    leave_to_others(past_horizon, window + horizon + 1, np.full(len(row), now))
    return row[own], labels.compress(own)


def labels_in_history(applied: pa.Table, edges: Subjects, horizon: int) -> NDArray[np.int8]:
    """The label that history counts for each edge, given rows of the table `applied_labels`."""
    log = LabelLog([label_records(applied.rename_columns({"applied_window": "window"}), "edge")])
    row, labels = log.find(edges.keys)
    age = labels["window"] - edges.window[row]
    # A label that comes with its edge is applied in the next window, even with no horizon.
    own = (age >= 1) & (age <= max(horizon, 1))
    return codes_at(labels, last_where(row, own, len(edges)))


def edges_in(windows: Callable[[], Iterable[Window]], config: HistoryConfig) -> EdgeFinder:
    """A finder over a source's `windows`, which it reads once, when it is first called."""

    @cache
    def read() -> Subjects:
        index, parts = EdgeIndex(config), []
        for window in windows():
            index.store.advance(window.index)
            new = index.deduplicate(window.edges, window.index, NEVER)
            keys, seen = new.records["key"].copy(), new.records["seen"].copy()
            parts.append(Subjects(keys, seen, columns.array(new.edges, "time").copy()))
        return Subjects.concat(parts).sorted_by_key()

    def find(keys: Keys, _windows: range) -> Subjects:
        _, positions = matches(keys, read().keys)
        return read().take(positions)

    return find


def truth_records(labels: pa.Table, task: Task) -> Records:
    """The `label_records` that a `GroundTruth` needs.

    For payments those include the labels on accounts, under their keys' complements, since an
    account may have a payment's id. They count as delivered last, so that none is ever forgotten.
    """
    records = label_records(labels, task)
    if task != "edge" or not len(accounts := label_records(for_history(labels), "node")):
        return records
    accounts["key"], accounts["window"] = ~accounts["key"], FOREVER
    return np.concatenate([records, accounts])


class GroundTruth:
    """What a stream's labels say about its edges or its accounts.

    Args:
        config: The stream's settings.
        labels: The stream's labels, from `truth_records`, in the order that they came.
        find_edges: Searches the stream's edges, to tell apart those that share an id.
        maturity: Which windows count, and what a missing label means. By default all count, and a
            missing label stays missing.
        now: The first window that has not ended. A caller that follows a stream moves it on.

    Attributes:
        log: The labels. A caller that follows a stream adds to them.
        undated: Whether any of the initial labels has no date.
    """

    def __init__(
        self,
        config: Config,
        labels: Iterable[Records],
        find_edges: EdgeFinder,
        maturity: Maturity | None = None,
        now: int = FOREVER,
    ) -> None:
        parts = list(labels)
        self.log, self.now = LabelLog(parts), now
        self.undated = any((part["known_at"] == NEVER).any() for part in parts)
        self._task, self._history = config.task, config.history_config
        self._find_edges, self._maturity = find_edges, maturity or Maturity()

    def held_for(self, subjects: Subjects) -> HeldLabels:
        """The label that holds for each row, as an analyst would be shown it."""
        return self._held_and_open(subjects)[0]

    def labels_about(self, subjects: Subjects) -> Records:
        """Every label about any of the rows, whether it holds or not."""
        _, labels = self._find(subjects)
        return labels

    def targets(self, subjects: Subjects) -> NDArray[np.int8]:
        """The label by which to fit or to measure each row, or UNLABELLED if it does not count."""
        targets, _ = self.targets_and_withheld(subjects)
        return targets

    def targets_and_withheld(
        self, subjects: Subjects, known_illicit: bool | NDArray[np.bool_] = False
    ) -> tuple[NDArray[np.int8], NDArray[np.bool_]]:
        """The `targets`, and the rows that stay unlabelled whatever is presumed of the rest.

        `known_illicit` marks further rows to withhold.
        """
        held, is_open = self._held_and_open(subjects)
        # A label that is among a row's features would teach a model only to repeat that feature.
        labels = np.where(held.in_features, np.int8(UNLABELLED), held.labels)
        if self._maturity.presume_licit:
            labels[labels == UNLABELLED] = 0
        immature = ~self._maturity.is_mature(subjects.window, self.now)
        withheld = immature | is_open | held.known_illicit | known_illicit
        if self._task == "edge" and subjects.payers is not None and subjects.declined is not None:
            # Nobody reports what a mule passes on, or a fraud that was declined. If such silence
            # made a payment licit, each model would unlearn the frauds that the last has blocked.
            row, of_payers = self.log.find(~subjects.payers)
            latest = last_where(row, np.ones(len(row), bool), len(subjects))
            unreported = (codes_at(of_payers, latest) == 1) | subjects.declined
            withheld |= unreported & (held.labels == UNLABELLED)
        labels[withheld] = UNLABELLED
        return labels, withheld

    def example(self, context: WindowContext, snapshot: GraphSnapshot, shard: int = 0) -> Example:
        """A window's `snapshot` with the `targets` of its rows, to train on."""
        window = np.full(context.subject_count, context.window.index)
        if self._task == "node":
            accounts = Subjects(context.graph.keys, window, time=np.zeros_like(window))
            # History may remember a label that retention has removed from the archive.
            in_history = context.accounts["label"]
            labels, withheld = self.targets_and_withheld(accounts, known_illicit=in_history == 1)
            return Example(snapshot, labels, shard, withheld, cleared=in_history == 0)
        graph = context.graph
        rows = graph.updates.applied_to(context.window.edges)
        edges = replace(Subjects.with_payers(rows, graph.keys[graph.src]), window=window)
        labels, withheld = self.targets_and_withheld(edges)
        return Example(snapshot, labels, shard, withheld, amounts=context.graph.magnitude)

    def forget_before(self, window: int) -> None:
        """Drop the labels that only rows before `window` need. Those on accounts always stay."""
        if self._task == "edge":
            self.log.forget_before(window - max_lead_windows(self._history))

    def _held_and_open(self, subjects: Subjects) -> tuple[HeldLabels, NDArray[np.bool_]]:
        """The labels that hold, and the rows that have none because their case is still open."""
        row, labels = self._find(subjects)
        count, decided = len(subjects), labels["label"] != OPEN
        is_open = last_where(row, ~decided, count) > (last := last_where(row, decided, count))
        if self._task == "node":
            held = account_labels(row[decided], labels[decided], subjects, self._history.spec)
        else:
            never = np.zeros(count, np.bool_)  # an edge's label never informs its own window
            held = HeldLabels(codes_at(labels, last), never, never, never)
        return held, is_open & (held.labels == UNLABELLED)

    def _find(self, subjects: Subjects) -> tuple[Positions, Records]:
        if self._task == "node":
            return self.log.find(subjects.keys)
        return labels_about_edges(self.log, subjects, self._history, self._find_edges, self.now)
