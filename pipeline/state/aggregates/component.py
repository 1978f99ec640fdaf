"""The state component of one aggregate."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from typing import ClassVar, Self

import numpy as np
from numpy.typing import NDArray

from ....streams.ingest.serde import DecodedEdge
from ....streams.windowing import Window
from ...config import AggregateDefinition, EdgeField
from ..component import StateComponent, Transaction
from ..edge_batch import EdgeBatch
from ..keys import hash_id
from ..label_changes import LabelChanges
from ..storage import Rows
from ..window_graph import Selection, WindowGraph
from .inputs import read_inputs
from .store import FrameStore

_PREFIX = "aggregate-"
_AMOUNT = EdgeField("amount")


@dataclass(frozen=True, slots=True)
class AggregateView:
    """An aggregate's value for each edge of a window, or NaN where it has none.

    Attributes:
        values: Each depends on the edge itself and on those before it, in (time, id) order.
        definition: The aggregate.
        writes: What `update` stores. Only the view of a whole window has them.
    """

    values: NDArray[np.float64]
    definition: AggregateDefinition = field(compare=False)
    writes: Sequence[Rows] = field(default=(), compare=False)

    def select(self, part: Selection) -> Self:
        """The edges outside the subgraph still count, so a window may be scored in parts."""
        return replace(self, values=self.values[part.edges], writes=())

    def without(self, earlier: Sequence[Transaction], graph: WindowGraph, window: int) -> Self:
        """Only counts and sums of amounts, by accounts alone, are taken back.

        A `Transaction` has no links or categories, and the other functions need the whole
        frame.
        """
        definition, values = self.definition, self.values.copy()
        by = [each.kind for each in definition.by]
        is_total = definition.how in ("count", "sum") and definition.of in (None, _AMOUNT)
        if definition.where or not (is_total and set(by) <= {"src", "dst"}):
            return self
        for edge in earlier:
            framed = (graph.time - definition.over < edge.time) & (edge.time <= graph.time)
            for end in by:
                framed &= graph.keys[getattr(graph, end)] == hash_id(getattr(edge, end))
            values[framed] -= edge.moved if definition.of else 1
        return replace(self, values=values, writes=())


class AggregateState(StateComponent[AggregateView]):
    """The recent edges of each group of an aggregate. `component_for` makes its subclasses."""

    definition: ClassVar[AggregateDefinition]
    store: FrameStore

    def new_store(self) -> FrameStore:
        return FrameStore(self.definition, self.config)

    def apply_labels(self, changes: LabelChanges) -> None:
        """No aggregate depends on labels."""

    def read(self, window: Window, graph: WindowGraph) -> AggregateView:
        if not (len(window.edges) or len(graph.updates)):
            return AggregateView(np.empty(0), self.definition)
        fork = self.store.fork()
        inputs = read_inputs(self.definition, fork.selection, window.edges, graph)
        values = fork.add(inputs, window.index, len(window.edges))
        return AggregateView(values, self.definition, fork.written_since(self.store))

    def update(self, window: Window, graph: WindowGraph, view: AggregateView) -> None:
        for rows in view.writes:
            self.store.put_rows(rows)

    def add(
        self, edges: Sequence[DecodedEdge], batch: EdgeBatch, kind: NDArray[np.int8], window: int
    ) -> NDArray[np.float64]:
        """`read` and `update` at once, for edges as they arrive. See `FrameStore.add_batch`."""
        return self.store.add_batch(edges, batch, kind, window)


@cache
def component_for(definition: AggregateDefinition) -> type[AggregateState]:
    """The kind of component that keeps an aggregate. Its name holds the whole definition."""
    members = {"name": _PREFIX + definition.key, "definition": definition}
    return type(AggregateState.__name__, (AggregateState,), members)


def component_named(name: str) -> type[AggregateState] | None:
    """The kind that `component_for` gave this name, or None if the name is of no aggregate."""
    definition = AggregateDefinition.parse(name.removeprefix(_PREFIX))
    return component_for(definition) if definition and name.startswith(_PREFIX) else None
