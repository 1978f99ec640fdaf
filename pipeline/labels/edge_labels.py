"""The label of an edge, given that its id may be reused once it has left `history.label_horizon`.

A label is about the first edge with its id that has not left the horizon when the label is
delivered or, if all have left it, about the last. An edge that is dated well after the label does
not count. Of the labels about an edge, the last holds.
"""

from collections.abc import Callable, Iterable
from functools import cache

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from ...streams.records import columns
from ...streams.records.times import DAY
from ...streams.windowing.spec import NEVER
from ...streams.windowing.windower import Window
from ..config.history import HistoryConfig
from ..state.edge_index import EdgeIndex
from ..state.keys import Keys
from ..state.record_table import Records
from .precedence import LabelLog, Positions, codes_at, label_records, last_where, matches
from .subjects import Subjects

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
