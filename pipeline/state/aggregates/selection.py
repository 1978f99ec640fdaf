"""Which edges an aggregate counts: those that meet its `where`, and that have moved money."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from ....streams.errors import ConfigError
from ....streams.ingest.serde import DecodedEdge
from ....streams.records import zone_named
from ... import conditions
from ...config import AggregateDefinition, EdgeField, HistoryConfig

_AMOUNT = EdgeField("amount")
_UPDATED = ("status", "amount", "original_amount", "original_currency")


class EdgeSelection:
    """An aggregate's compiled `where`, and what a payment's status means to it.

    Attributes:
        needs_money: Whether only money that has moved counts. A `where` on the status overrules it.
        rereads: Whether an update can change the outcome of `where`.
        is_revised: Whether an update can change what a payment has added. No distinct value is
            taken back.

    Raises:
        ConfigError: If `where` cannot be compiled.
    """

    def __init__(self, definition: AggregateDefinition, config: HistoryConfig) -> None:
        self._condition = _compile(definition.where, config) if definition.where else None
        read = {str(name.source) for name in self._condition.names} if self._condition else set()
        of_money = definition.of == _AMOUNT and definition.how != "distinct"
        self.needs_money, self.rereads = of_money and "status" not in read, bool(read & {*_UPDATED})
        self.is_revised = of_money or (self.rereads and definition.how != "distinct")

    def meets_condition(
        self, edges: pa.Table | Sequence[DecodedEdge], status: NDArray[np.int8]
    ) -> tuple[NDArray[np.bool_], NDArray[np.bool_]]:
        """Which edges meet `where`, and which would with no `status`."""
        meets = self._meet(edges)
        if not (self.rereads and status.any()):
            return meets, meets
        if isinstance(edges, pa.Table):
            position, none = edges.column_names.index("status"), pa.nulls(len(edges), pa.string())
            return meets, self._meet(edges.set_column(position, "status", none))
        return meets, self._meet([each._replace(status=None) for each in edges])

    def _meet(self, edges: pa.Table | Sequence[DecodedEdge]) -> NDArray[np.bool_]:
        meets = np.ones(count := len(edges), bool)
        if self._condition and count:
            is_table = isinstance(edges, pa.Table)
            read: Any = conditions.field_values if is_table else conditions.field_values_of
            with np.errstate(all="ignore"):
                meets &= self._condition.holds(conditions.Values(count, partial(read, edges)))
        return meets


def _compile(where: str, config: HistoryConfig) -> "conditions.Condition":
    every = conditions.names_of(config, "edge", {}, dict(config.prefixes), dialect_1=False)
    own = [each for each in every if each.source != "score"]
    names = conditions.Names(own, zone_named(config.timezone), dialect_1=False)
    try:
        return conditions.compile_condition(where, names, conditions.Lists({}, with_networks=True))
    except conditions.ConditionError as error:
        raise ConfigError(
            f"An aggregate has where = {where!r}: {error}. It can read only a payment's own fields."
        ) from None
