"""An aggregate's storage: one table, in which each group has its trees of recent edges."""

from collections.abc import Iterable
from itertools import chain
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from ....streams.records import columns
from ....streams.windowing.spec import NEVER
from ...config.aggregate_definition import AggregateDefinition
from ...config.history import HistoryConfig
from ..keys import Keys, combine
from ..record_table import RecordTable
from .frames import FUNCTIONS, MOST_ROWS_PER_EDGE, ROOT, Aggregate, Place, add_edges
from .inputs import Inputs
from .time_tree import OWN, Trees

# An edge that is at most so many days, or steps, behind the stream finds its whole frame.
LATE_DAYS = 7
_SUMMARY_WIDTHS = {"sum": 2, "mean": 3, "distinct": 2}
_USUAL_ROWS_PER_EDGE = 4


class FrameStore(RecordTable):
    """The rows that `frames` and `time_tree` define, as a `time` and some more `words`."""

    def __init__(self, definition: AggregateDefinition, config: HistoryConfig) -> None:
        spec, over, width = config.spec, definition.over, _SUMMARY_WIDTHS.get(definition.how, 1)
        super().__init__(
            spec.count(over + LATE_DAYS * config.axis.day) + 1,
            time=np.int64(NEVER),
            words=np.full(3 * width, np.nan).view(np.int64),
        )
        trees, row = (
            Trees(over, width, definition.how == "max"),
            np.zeros(OWN + 3 * width, np.int64),
        )
        how = FUNCTIONS.index(definition.how)
        self._aggregate, self._config = Aggregate(how, trees, spec.origin, spec.length, row), config

    def advance(self, window: int) -> None:
        """A frame ends by its own time, so nothing need expire before it is to be reclaimed."""
        super().advance(min(window, self._held_at))

    def add(self, inputs: Inputs, window: int, edges: int) -> NDArray[np.float64]:
        """Add the inputs of so many edges, in order. Return each edge's value, or NaN."""
        spec, switch = self._config.spec, self._config.own_times_from
        idle_before = spec.start(min(window, switch)) - self._aggregate.trees.span + 1
        return self._add(inputs, Place(window, window < switch, max(idle_before, NEVER)), edges)

    def restore(self, parts: Iterable[pa.Table]) -> None:
        parts = iter(parts)
        if (first := next(parts, None)) is None:
            return
        if _holds_queues(first):
            self._restore_queues(chain([first], parts))
        else:
            super().restore(chain([first], parts))

    def _add(self, inputs: Inputs, place: Place, edges: int) -> NDArray[np.float64]:
        values, done = np.full(edges, np.nan), 0
        while done < len(inputs.rows):
            room = MOST_ROWS_PER_EDGE + _USUAL_ROWS_PER_EDGE * (len(inputs.rows) - done)
            done = add_edges(self._aggregate, self.handle(room), room, inputs, done, place, values)
        return values

    def _restore_queues(self, parts: Iterable[pa.Table]) -> None:
        """Add again the edges of a snapshot in the older form: a queue for each group."""
        entries, tables = RecordTable(0, time=np.int64(NEVER), value=np.uint64(0)), []
        for part in parts:
            is_entry = part["time"].is_valid()
            entries.restore([part.filter(is_entry).select(["key", "seen", "time", "value"])])
            tables.append(part.filter(pc.invert(is_entry)))
        for groups in tables:
            key, seen, queue, head, tail, latest = (
                columns.array(groups, name)
                for name in ("key", "seen", "queue", "head", "tail", "latest")
            )
            sizes = tail - head + 1  # the last stands for no edge, and only sets the floor
            group = np.arange(len(sizes)).repeat(sizes)
            position = np.arange(len(group)) - (sizes.cumsum() - tail - 1)[group]
            queued = entries.get(combine(queue[group], position))
            is_last = position == tail[group]
            inputs = Inputs(
                rows=np.arange(len(group)),
                group=key[group],
                time=np.where(is_last, latest[group], queued["time"]),
                value=queued["value"].copy(),
                counts=~is_last & (queued["seen"] != NEVER),
            )
            self._add(inputs, Place(NEVER + 1, raises_floor=True, idle_before=NEVER), len(group))
            records = self.get(key)
            records["seen"] = seen
            self.put(records)


def value_keys(saved: pa.Table, old: Keys, new: Keys) -> tuple[Keys, Keys]:
    """The keys of some `old` distinct values in a part of a snapshot, and those of `new` ones."""
    if _holds_queues(saved):
        queues = ~saved["queue"].drop_null().to_numpy()[:, None]
        return combine(queues, old[None, :]).ravel(), combine(queues, new[None, :]).ravel()
    words: Any = pc.list_element(saved["words"], ROOT - OWN)
    roots, keys = ~words.to_numpy().view(np.uint64), columns.array(saved, "key")
    row, value = np.nonzero(combine(roots[:, None], old[None, :]) == keys[:, None])
    return keys[row], combine(roots[row], new[value])


def _holds_queues(saved: pa.Table) -> bool:
    return "queue" in saved.column_names
