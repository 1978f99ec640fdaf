"""The state component for the history of the user's own fields: edges' numbers and categories.

It keeps what each account usually pays and is paid with, and how common and how often illicit each
value of a category is. A payment weighs exp(−age / 90 days), and so does its label. These rules are
part of feature set 3, so they never change.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from ...models.core import inline, kernel
from ...streams.records import columns
from ...streams.windowing import NEVER, Window
from ..config import HistoryConfig
from .categories import NO_CATEGORY, value_keys
from .component import StateComponent, Transaction
from .edge_batch import EdgeBatch
from .keys import Keys, hash_ids
from .label_changes import LabelChanges
from .numbering import number
from .record_table import Records, RecordTable
from .window_graph import Selection, WindowGraph, magnitudes

PROFILE_DAYS = 90
# What a payment finds, for each of its numbers and then for each of its categories.
OF_A_NUMBER = ("src_usual", "src_deviations", "dst_usual", "dst_deviations")
OF_A_CATEGORY = ("src_share", "dst_share", "frequency", "illicit", "lift", "amount")
_NUMBER_WIDTH, _CATEGORY_WIDTH = len(OF_A_NUMBER), len(OF_A_CATEGORY)

_WEIGHT, _MEAN, _VARIANCE = range(3)  # of a number, on one side of an account
_SLOTS = 4  # an account's most used values of a category. The next count is that of all values.
_COUNT, _ILLICIT, _LOG_AMOUNT = range(3)  # of a value, or of all values of a category together
_LARGEST = 1e15  # a larger number counts as this, so that its square fits a float32
_MEASURE, _ADD, _LABEL = range(3)  # the kinds of event

Measures = NDArray[np.float32]  # [payments, columns]


class _Events(NamedTuple):
    """Payments and changes of labels, in the order in which they take effect.

    Attributes:
        kind: A payment is measured, and with `_ADD` then remembered.
        time: The payment's, for a label too.
        values: [events, categories]. As `value_keys` gives them.
        illicit: What a label adds to a count of illicit ones.
    """

    kind: NDArray[np.int8]
    time: NDArray[np.int64]
    values: Keys
    illicit: NDArray[np.int8]


class _Payments(NamedTuple):
    """The rest of the payments among some `_Events`. `ends` has each one's payer and payee."""

    ends: Keys
    amount: NDArray[np.float64]
    numbers: NDArray[np.float32]


class _Outcome(NamedTuple):
    """What some payments found, and the records as they are afterwards."""

    measures: Measures
    accounts: Records
    values: Records


@dataclass(frozen=True, slots=True)
class ProfileView:
    """What each payment of a window found, from the payments and the labels before it.

    Attributes:
        at_close: Without the labels on the window's own edges, which no score of it may see.
        at_arrival: With them.
        writes: What `update` stores. Only the view of a whole window has it.
    """

    at_close: Measures
    at_arrival: Measures
    writes: tuple[Records, Records, Keys] | None = field(default=None, compare=False)

    def select(self, part: Selection) -> Self:
        """The edges outside the subgraph still count, so a window may be scored in parts."""
        kept = {name: getattr(self, name)[part.edges] for name in ("at_close", "at_arrival")}
        return replace(self, **kept, writes=None)

    def without(self, earlier: Sequence[Transaction], graph: WindowGraph, window: int) -> Self:
        """Nothing is taken back, since a `Transaction` has no numbers and no categories."""
        return self


class Profiles(StateComponent[ProfileView]):
    """The table of accounts, with two more: `values`, and `edges`, by which a label finds those."""

    name = "profiles"
    reads_label_events = True

    def __init__(self, config: HistoryConfig) -> None:
        super().__init__(config)
        width, never = len(config.edge_features.categories), np.int64(NEVER)
        self.more_stores = {
            "values": RecordTable(config.evict_after, time=never, sums=np.zeros(3, np.float32)),
            "edges": RecordTable(config.label_horizon, values=np.full(width, NO_CATEGORY)),
        }
        self._totals = np.arange(1, width + 1, dtype=np.uint64)  # the keys of all values together

    def new_store(self) -> RecordTable:
        names = self.config.edge_features
        return RecordTable(
            self.config.evict_after,
            time=np.full(2, NEVER),
            numbers=np.zeros((2, len(names.numbers), 3), np.float32),
            counts=np.zeros((2, len(names.categories), _SLOTS + 1), np.float32),
            codes=np.zeros((2, len(names.categories), _SLOTS), np.uint32),
        )

    def apply_labels(self, changes: LabelChanges) -> None:
        """Do nothing: `update` applies the same labels, each in its turn."""

    def read(self, window: Window, graph: WindowGraph) -> ProfileView:
        names, labels = self.config.edge_features, graph.labels.on_edges
        labels = labels.compress(labels["illicit"] != 0)
        values = value_keys(window.edges, len(names.categories))
        labelled, is_own = self._values_of(labels["key"]), labels["edge"] >= 0
        labelled[is_own] = values[labels["edge"][is_own]]
        ends = graph.keys[np.column_stack([graph.src, graph.dst])]
        numbers = columns.to_matrix(window.edges, len(names.numbers))
        paid = _Events(
            np.full(len(ends), _ADD, "i1"), graph.time, values, np.zeros(len(ends), "i1")
        )
        given = (np.full(len(labels), _LABEL, "i1"), labels["time"], labelled, labels["illicit"])
        places = graph.places_of(labels)

        def run(chosen: NDArray[np.bool_]) -> _Outcome:
            both = zip(paid, given, strict=True)
            events = (np.insert(own, places[chosen], more[chosen], axis=0) for own, more in both)
            return self._run(_Events._make(events), _Payments(ends, graph.magnitude, numbers))

        whole = run(np.ones(len(labels), bool))
        at_close = run(~is_own) if is_own.any() else whole
        return ProfileView(at_close.measures, whole.measures, (*whole[1:], values))

    def update(self, window: Window, graph: WindowGraph, view: ProfileView) -> None:
        assert view.writes
        accounts, values, of_edges = view.writes
        self._store(accounts, values, hash_ids(window.edges["id"]), of_edges, window.index)

    def add(self, edges: EdgeBatch, new: NDArray[np.bool_], window: int) -> Measures:
        """Measure each edge against all that arrived before it, and remember it if it is `new`."""
        events = _Events(new.astype("i1"), edges.time, edges.values, np.zeros(len(new), "i1"))
        ends = np.column_stack([edges.src, edges.dst])
        outcome = self._run(events, _Payments(ends, magnitudes(edges.amount), edges.numbers))
        self._store(*outcome[1:], edges.ids[new], edges.values[new], window)
        return outcome.measures

    def relabel(self, edges: Records, changes: NDArray[np.int8]) -> None:
        """Take in what `EdgeIndex.relabel` returns, at once."""
        kinds, values = np.full(len(edges), _LABEL, "i1"), self._values_of(edges["key"])
        numbers = np.empty((0, len(self.config.edge_features.numbers)), np.float32)
        none = _Payments(np.empty((0, 2), np.uint64), np.empty(0), numbers)
        outcome = self._run(_Events(kinds, edges["time"], values, changes[:, 0]), none)
        self._store(*outcome[1:], none.ends[:, 0], values[:0], NEVER)

    def _values_of(self, ids: Keys) -> Keys:
        return self.more_stores["edges"].get(ids)["values"].copy()

    def _run(self, events: _Events, payments: _Payments) -> _Outcome:
        """Take copies of the records through the events. Those that are paid get `seen` FOREVER."""
        events = _Events._make(np.require(each, requirements=["C", "W"]) for each in events)
        payments = _Payments._make(np.require(each, requirements=["C", "W"]) for each in payments)
        ends, keys = payments.ends.ravel(), np.append(self._totals, events.values)
        (first_end, account), (first_key, value) = number(ends), number(keys)
        accounts = self.store.get(ends[first_end])
        values = self.more_stores["values"].get(keys[first_key])
        rows = account.reshape(-1, 2), value[len(self._totals) :].reshape(events.values.shape)
        fields = [accounts[name].copy() for name in _ACCOUNT_FIELDS]
        fields += [values[name].copy() for name in _VALUE_FIELDS]
        horizon = PROFILE_DAYS * self.config.axis.day
        measures = _run(events, payments, *rows, _Tables(*fields), horizon)
        for n, name in enumerate((*_ACCOUNT_FIELDS, *_VALUE_FIELDS)):
            (accounts if n < len(_ACCOUNT_FIELDS) else values)[name] = fields[n]
        return _Outcome(measures, accounts, values)

    def _store(
        self, accounts: Records, values: Records, ids: Keys, of_edges: Keys, window: int
    ) -> None:
        """Only a payment makes a record, or delays its eviction."""
        for table, records in ((self.store, accounts), (self.more_stores["values"], values)):
            records = records.compress(records["seen"] != NEVER)
            records["seen"][records["seen"] == _PAID] = window
            table.put(records)
        if of_edges.size:
            edges = np.zeros(len(ids), self.more_stores["edges"].dtype)
            edges["key"], edges["seen"], edges["values"] = ids, window, of_edges
            self.more_stores["edges"].put(edges)


_ACCOUNT_FIELDS = ("seen", "time", "numbers", "counts", "codes")
_VALUE_FIELDS = ("seen", "time", "sums")
_PAID = np.iinfo(np.int64).max  # the `seen` of a record until it is stored


class _Tables(NamedTuple):
    """The `_ACCOUNT_FIELDS` and the `_VALUE_FIELDS` of some records. Row n of the second has all
    the values of category n together."""

    seen: NDArray[np.int64]
    time: NDArray[np.int64]
    numbers: NDArray[np.float32]
    counts: NDArray[np.float32]
    codes: NDArray[np.uint32]
    value_seen: NDArray[np.int64]
    value_time: NDArray[np.int64]
    sums: NDArray[np.float32]


@kernel
def _run(
    events: _Events,
    payments: _Payments,
    accounts: NDArray[np.int64],
    values: NDArray[np.int64],
    tables: _Tables,
    horizon: int,
) -> Measures:
    count, numbers = payments.numbers.shape
    first_category = _NUMBER_WIDTH * numbers
    width = first_category + _CATEGORY_WIDTH * values.shape[1]
    out, e = np.full((count, width), np.nan, np.float32), -1
    for n, kind in enumerate(events.kind):
        time, adds = events.time[n], kind == _ADD
        e += kind != _LABEL
        for k, key in enumerate(events.values[n]):
            if key != NO_CATEGORY and kind == _LABEL:
                for row in (k, values[n, k]):
                    weight = _fading(time, tables.value_time[row], horizon)
                    total = tables.sums[row, _ILLICIT] + events.illicit[n] * weight
                    tables.sums[row, _ILLICIT] = max(total, 0)
            elif key != NO_CATEGORY:
                found = out[e, first_category + _CATEGORY_WIDTH * k + 2 :]
                size = math.log1p(payments.amount[e])
                _meet_value(tables, k, values[n, k], time, size, horizon, adds, found)
        for side in range(2 * (kind != _LABEL)):
            account = accounts[e, side]
            if adds:
                fading = np.float32(_fading(tables.time[account, side], time, horizon))
                for k in range(numbers):
                    tables.numbers[account, side, k, _WEIGHT] *= fading
                for k, slot in np.ndindex(values.shape[1], _SLOTS + 1):
                    tables.counts[account, side, k, slot] *= fading
                tables.time[account, side] = max(tables.time[account, side], time)
                tables.seen[account] = _PAID
            for k, value in enumerate(payments.numbers[e]):
                found = out[e, _NUMBER_WIDTH * k + 2 * side :]
                _meet_number(tables.numbers[account, side, k], value, adds, found)
            for k, key in enumerate(events.values[n]):
                if key != NO_CATEGORY:
                    counts, codes = tables.counts[account, side, k], tables.codes[account, side, k]
                    share = _meet_code(counts, codes, np.uint32(key >> np.uint64(32)), adds)
                    out[e, first_category + _CATEGORY_WIDTH * k + side] = share
    return out


@inline
def _fading(earlier: int, later: int, horizon: int) -> float:
    return 1.0 if earlier == NEVER or later <= earlier else math.exp((earlier - later) / horizon)


@inline
def _meet_value(
    tables: _Tables,
    every: int,
    own: int,
    time: int,
    size: float,
    horizon: int,
    adds: bool,
    out: Any,
) -> None:
    """Write a value's `frequency`, `illicit`, `lift` and `amount`, and count the payment."""
    sums = tables.sums
    of_all = _fading(tables.value_time[every], time, horizon)
    of_own = _fading(tables.value_time[own], time, horizon)
    count, illicit = sums[own, _COUNT] * of_own, sums[own, _ILLICIT] * of_own
    frequency = count / max(sums[every, _COUNT] * of_all, 1e-9)
    # One fraud is added to both sides, so a rare value starts as an ordinary one.
    out[0], out[1] = frequency, illicit
    out[2] = (illicit + 1) / (frequency * sums[every, _ILLICIT] * of_all + 1)
    if sums[own, _COUNT] > 0:
        out[3] = size - sums[own, _LOG_AMOUNT] / sums[own, _COUNT]
    if adds:
        for row, fading in ((every, of_all), (own, of_own)):
            sums[row, _COUNT] = sums[row, _COUNT] * fading + 1
            sums[row, _ILLICIT] *= fading
            sums[row, _LOG_AMOUNT] = sums[row, _LOG_AMOUNT] * fading + size
            tables.value_time[row] = max(tables.value_time[row], time)
            tables.value_seen[row] = _PAID


@inline
def _meet_number(moments: NDArray[np.float32], value: float, adds: bool, out: Any) -> None:
    """Write an account's mean and the value's deviations from it, and add the value to those."""
    value = min(max(value, -_LARGEST), _LARGEST) if not math.isnan(value) else value
    above = value - moments[_MEAN]
    if moments[_WEIGHT] > 0:
        least = 0.1 * abs(moments[_MEAN]) + 1e-9  # or a constant would divide by 0
        out[0], out[1] = moments[_MEAN], above / (math.sqrt(moments[_VARIANCE]) + least)
    if adds and not math.isnan(value):
        moments[_WEIGHT] += 1
        share = 1 / moments[_WEIGHT]
        moments[_MEAN] += share * above
        moments[_VARIANCE] = (1 - share) * (moments[_VARIANCE] + share * above * above)


@inline
def _meet_code(counts: NDArray[np.float32], codes: Any, code: Any, adds: bool) -> float:
    """The share of an account's payments that had a value. A new one replaces the least used."""
    slot = 0
    for n in range(_SLOTS):
        if codes[n] == code or (codes[slot] != code and counts[n] < counts[slot]):
            slot = n
    own = counts[slot] if codes[slot] == code else np.float32(0)
    share = own / counts[_SLOTS] if counts[_SLOTS] > 0 else np.nan
    if adds:
        counts[slot], codes[slot] = own + 1, code
        counts[_SLOTS] += 1
    return share
