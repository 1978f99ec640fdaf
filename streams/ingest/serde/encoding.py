"""Encodes Arrow tables as JSON messages: scores and alerts, and input records for a replay.

Where it can, it encodes a column at a time, in the same bytes as msgspec would.
"""

from dataclasses import dataclass, field
from functools import partial
from itertools import groupby, repeat
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ...records import (
    AccountScore,
    Alert,
    Edge,
    FeatureNames,
    Input,
    Kind,
    Label,
    Node,
    Revision,
    Score,
    TimeAxis,
    Watermark,
    columns,
)
from .mapping import Conventions, FieldMapping, NodeMapping

_BATCH_ROWS = 1 << 15  # whose text, even with the longest ids, fits one Arrow array

_encode = msgspec.json.Encoder().encode


def as_objects(rows: pa.Table, first: str) -> pa.Array:
    """Encode each row as a JSON object, without its nulls and with timestamps in UTC.

    Args:
        rows: The table.
        first: The JSON text of a member that starts every object, such as `"v":1`.
    """
    objects = [pa.array([], pa.large_binary())]
    for batch in filter(len, rows.combine_chunks().to_batches(_BATCH_ROWS)):
        pieces = ["{", first, *(p for n in rows.column_names for p in _member(n, batch[n])), "}"]
        # A piece costs the same for each row whether it varies or not, so constants are joined.
        fewer = [
            piece
            for is_text, run in groupby(pieces, key=lambda piece: isinstance(piece, str))
            for piece in (["".join(run)] if is_text else run)
        ]
        texts = _join(fewer).cast(pa.large_binary())
        objects.append(pa.repeat(texts, len(batch)) if len(fewer) == 1 else texts)
    return pa.concat_arrays(objects)


def _join(pieces: list[Any]) -> Any:
    return pc.call_function("binary_join_element_wise", [*pieces, ""])


def _member(name: str, column: Any) -> list[Any]:
    if column.null_count == len(column):
        return []
    pieces = [f',"{name}":', *_value(column)]
    if column.null_count:
        return [pc.if_else(column.is_valid(), _join(pieces), "")]
    return pieces


def _value(column: Any) -> list[Any]:
    kind = column.type
    if pa.types.is_timestamp(kind):
        return ['"', pc.binary_replace_slice(column.cast(pa.string()), 10, 11, "T"), 'Z"']
    bits = column.view(pa.int64()) if kind == pa.float64() else column  # −0 equals 0
    if bits[1:] == bits[:-1]:
        return [_encode(column[0].as_py()).decode()]
    if pa.types.is_floating(kind):
        listed = pa.array([_encode(column.to_pylist())[1:-1]], pa.string())
        return [pc.list_flatten(pc.split_pattern(listed, ","))]
    if pa.types.is_integer(kind) or pa.types.is_boolean(kind):
        return [column.cast(pa.string())]
    if pa.types.is_string(kind) and not _needs_escapes(column):
        return ['"', column, '"']
    return [pa.array(list(map(_encode, column.to_pylist())), pa.string())]


def _needs_escapes(strings: Any) -> bool:
    _, offsets, data = strings.buffers()
    first, last = np.frombuffer(offsets, np.int32)[[strings.offset, strings.offset + len(strings)]]
    text = np.frombuffer(data, np.uint8)[first:last]
    return bool(((text < ord(" ")) | (text == ord('"')) | (text == ord("\\"))).any())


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
            details = self._columns(rows, *columns.PAYMENT_DETAILS)
            records = map(Edge, *fields, _by_name(rows, names), _links(rows, names), *details)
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

    def revisions(self, revisions: pa.Table) -> Any:
        """`Revision` records, as an Arrow array of bytes."""
        return self._outputs(revisions, list(Revision.__struct_fields__))

    def account_scores(self, accounts: pa.Table) -> Any:
        """`AccountScore` records, as an Arrow array of bytes."""
        return self._outputs(accounts, list(AccountScore.__struct_fields__))

    def alerts(self, alerts: pa.Table) -> Any:
        """`Alert` records, as an Arrow array of bytes."""
        return self._outputs(alerts, list(Alert.__struct_fields__))

    def _outputs(self, rows: pa.Table, fields: list[str]) -> pa.Array:
        rows = rows.select(fields)
        if "time" in fields and not self.axis.stepped:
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
