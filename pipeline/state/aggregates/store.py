"""An aggregate's storage: one table, in which each group has its trees of recent edges."""

import secrets
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from ....streams.ingest.serde import DecodedEdge
from ....streams.windowing import NEVER
from ...config import AggregateDefinition, HistoryConfig, field_names
from ..edge_batch import EdgeBatch
from ..keys import Keys, combine
from ..record_table import RecordTable
from ..storage import Rows
from .frames import FUNCTIONS, MOST_ROWS_PER_EDGE, ROOT, Aggregate, Place, add_batch, add_edges
from .inputs import Inputs
from .selection import EdgeSelection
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
        trees = Trees(over, width, definition.how == "max")
        row = np.zeros(OWN + 3 * width, np.int64)
        how = FUNCTIONS.index(definition.how)
        self.next_owner, self._config = np.array([secrets.randbits(62)]), config
        self.selection = chosen = EdgeSelection(definition, config)
        revising = chosen.is_revised, chosen.rereads, chosen.needs_money
        self._aggregate = Aggregate(
            how, trees, spec.origin, spec.length, row, self.next_owner, *revising
        )
        self._place: Place | None = None
        columns = list(field_names(config.edge_features))
        of = columns.index(definition.of) if definition.of else -1
        self._columns = np.array([*map(columns.index, definition.by), of])

    def advance(self, window: int) -> None:
        """A frame ends by its own time, so nothing need expire before it is to be reclaimed."""
        super().advance(min(window, self._held_at))

    def add(self, inputs: Inputs, window: int, edges: int) -> NDArray[np.float64]:
        """Add the inputs of so many edges, in order. Return each edge's value, or NaN."""
        return self.add_at(inputs, self._place_of(window), edges)

    def add_batch(
        self, edges: Sequence[DecodedEdge], batch: EdgeBatch, kind: NDArray[np.int8], window: int
    ) -> NDArray[np.float64]:
        """As `add`, for edges as they arrive, given the `kind` that the edge index found each."""
        table, values = self.handle(MOST_ROWS_PER_EDGE * len(kind)), np.empty(len(kind))
        meets, place = self.selection.meets_condition(edges, batch.status), self._place_of(window)
        add_batch(self._aggregate, table, self._columns, batch, kind, *meets, place, values)
        return values

    def add_at(self, inputs: Inputs, place: Place, edges: int) -> NDArray[np.float64]:
        values, done = np.full(edges, np.nan), 0
        while done < len(inputs.rows):
            room = MOST_ROWS_PER_EDGE + _USUAL_ROWS_PER_EDGE * (len(inputs.rows) - done)
            done = add_edges(self._aggregate, self.handle(room), inputs, done, place, values)
        return values

    def _place_of(self, window: int) -> Place:
        if not (self._place and self._place.window == window):
            spec, switch = self._config.spec, self._config.own_times_from
            idle_before = spec.start(min(window, switch)) - self._aggregate.trees.span + 1
            self._place = Place(window, window < switch, max(idle_before, NEVER))
        return self._place


def value_keys(rows: Rows, old: Keys, new: Keys) -> tuple[Keys, Keys]:
    """The keys that some `old` distinct values have among some rows, and those of `new` ones."""
    keys, roots = rows.view(np.uint64)[:, 0], ~rows.view(np.uint64)[:, ROOT]
    row, value = np.nonzero(combine(roots[:, None], old[None, :]) == keys[:, None])
    return keys[row], combine(roots[row], new[value])
