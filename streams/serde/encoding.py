"""Encodes Arrow tables as JSON messages: scores and alerts, and input records for a replay."""

from dataclasses import dataclass, field
from functools import partial
from itertools import repeat
from typing import Any

import msgspec
import pyarrow as pa

from ..records import columns
from ..records.columns import FeatureNames, Input
from ..records.times import TimeAxis
from ..records.types import Alert, Edge, Kind, Label, Node, Score, Watermark
from .columnar_encoding import as_objects
from .mapping import Conventions, FieldMapping, NodeMapping

encode = msgspec.json.Encoder().encode


@dataclass(frozen=True, slots=True)
class Encoder:
    """Encodes a stream's records. Its attributes are those of the `Decoder` that it inverts."""

    axis: TimeAxis = field(default_factory=TimeAxis)
    edge_features: FeatureNames = field(default_factory=FeatureNames)
    node_features: FeatureNames = field(default_factory=FeatureNames)
    mapping: FieldMapping = field(default_factory=FieldMapping)
    node_mapping: NodeMapping = field(default_factory=NodeMapping)
    conventions: Conventions = field(default_factory=Conventions)

    def inputs(self, kind: Input, rows: pa.Table) -> list[bytes]:
        """One message for each row of a table of edges, node records or labels.

        Labels are in deftstream's own form, and the others in that of their mappings.
        """
        if kind == "edges":
            fields = self._columns(rows, "id", "src", "dst", "time", "amount")
            names = self.edge_features
            records = map(Edge, *fields, _by_name(rows, names), _links(rows, names))
            if not self.mapping.native:
                embed = partial(self.mapping.embed, rates=self.conventions.rates)
                records = map(embed, map(msgspec.to_builtins, records))
        elif kind == "nodes":
            names, native = self.node_features, self.node_mapping.native
            is_vector = native and not names.categories
            features = rows["numbers"].to_pylist() if is_vector else _by_name(rows, names)
            records = map(Node, *self._columns(rows, "id", "time"), features)
            if not native:
                records = map(self.node_mapping.embed, map(msgspec.to_builtins, records))
        else:
            names = ("kind", "id", "label", "undecided", "known_at", "undated")
            records = map(_label, *self._columns(rows, *names))
        return list(map(encode, records))

    def watermark(self, ticks: int, *, hold: bool) -> bytes:
        return encode(Watermark(self.axis.format_one(ticks), hold))

    def scores(self, scores: pa.Table, *more: str) -> Any:
        """`Score` records as an Arrow array of bytes, with any `more` columns as further fields."""
        return self._outputs(scores, [*Score.__struct_fields__, *more])

    def alerts(self, alerts: pa.Table) -> Any:
        """`Alert` records, as an Arrow array of bytes."""
        return self._outputs(alerts, list(Alert.__struct_fields__))

    def _outputs(self, rows: pa.Table, fields: list[str]) -> pa.Array:
        rows = rows.select(fields)
        if not self.axis.stepped:
            time = rows["time"].cast(pa.timestamp("us"))
            rows = rows.set_column(rows.column_names.index("time"), "time", time)
        return as_objects(rows, first='"v":1')

    def _columns(self, rows: pa.Table, *names: str) -> list[list[Any]]:
        return [
            self.axis.format(columns.array(rows, name))
            if name in ("time", "known_at")
            else rows[name].to_pylist()
            for name in names
        ]


def _label(
    kind: Kind, id: str, label: Any, undecided: Any, known_at: Any, undated: bool | None
) -> Label:
    word = "pending" if undecided == "open" else undecided
    return Label(kind, id, word or label, known_at, bool(undated))


def _links(rows: pa.Table, names: FeatureNames) -> Any:
    if not names.links:
        return repeat(None)
    values: Any = rows["links"].to_pylist()
    return [dict(zip(names.links, links, strict=True)) for links in values]


def _by_name(rows: pa.Table, names: FeatureNames) -> Any:
    keys = names.numbers + names.categories
    if not keys:
        return repeat(None)
    values: Any = zip(rows["numbers"].to_pylist(), rows["categories"].to_pylist(), strict=True)
    return [dict(zip(keys, numbers + categories, strict=True)) for numbers, categories in values]
