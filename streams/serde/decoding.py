"""Decodes raw Kafka messages to Arrow tables. A message that is invalid becomes a `Rejected`."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from functools import cached_property
from typing import Annotated, Any, Literal, NamedTuple

import msgspec
import numpy as np
import pyarrow as pa
from msgspec import Meta, Struct

from ..records import columns
from ..records.categories import canonical_category
from ..records.columns import FeatureNames, Input
from ..records.limits import (
    MAX_FEATURES,
    MAX_ID_LENGTH,
    MAX_MAGNITUDE,
    MAX_NESTING,
    MAX_RECORD_BYTES,
    Id,
    Number,
    nests_too_deep,
)
from ..records.links import canonical_link
from ..records.times import TimeAxis
from ..records.types import Kind, Rejected
from . import columnar_decoding
from .mapping import FieldMapping

_MAX_EXACT_FLOAT = 2**53  # a larger one may be another id, rounded
_Time = datetime | int | float
_Named = Annotated[dict[str, Any], Meta(max_length=MAX_FEATURES)]
_Vector = Annotated[list[Number | None], Meta(max_length=MAX_FEATURES)]


class _EdgeMessage(Struct, gc=False):
    """An edge or a watermark: they share a topic, and no tag tells them apart."""

    id: Id | None = None
    src: Id | None = None
    dst: Id | None = None
    time: _Time | None = None
    amount: Number | None = None
    features: _Named | None = None
    watermark: _Time | None = None
    hold: bool = False


class _LinkedEdgeMessage(_EdgeMessage, gc=False):
    """The same on a stream with links. On any other, `links` is a field of the user's own."""

    links: _Named | None = None


class _NodeMessage(Struct, gc=False):
    """A node record, as it is parsed."""

    id: Id
    time: _Time
    features: _Named | _Vector | None = None


class _LabelMessage(Struct, gc=False):
    """A label, as it is parsed."""

    kind: Kind
    id: Id
    label: Literal[0, 1] | None
    known_at: _Time


_parse_edge = msgspec.json.Decoder(_EdgeMessage).decode
_parse_linked_edge = msgspec.json.Decoder(_LinkedEdgeMessage).decode
_parse_node = msgspec.json.Decoder(_NodeMessage).decode
_parse_object = msgspec.json.Decoder(dict[str, Any]).decode
_parse_label = msgspec.json.Decoder(_LabelMessage).decode


class DecodedEdge(NamedTuple):
    """One row of a table of edges, as plain values. Its time is in ticks."""

    id: str
    src: str
    dst: str
    time: int
    amount: float | None
    numbers: Sequence[float | None]
    categories: Sequence[str | None]
    links: Sequence[str | None]

    @classmethod
    def rows_of(cls, edges: pa.Table) -> "list[DecodedEdge]":
        return list(map(cls, *(edges[name].to_pylist() for name in cls._fields)))


class DecodedWatermark(NamedTuple):
    """A watermark record, with its time in ticks and its offset in the partition."""

    time: int
    hold: bool
    offset: int = -1


@dataclass(frozen=True, slots=True)
class Batch:
    """Consecutive messages of one partition, as fetched."""

    topic: str
    partition: int
    offsets: Sequence[int]
    values: Sequence[bytes | None]


@dataclass(frozen=True, slots=True)
class Decoded:
    """A decoded batch. Each message is in exactly one of `rows`, `watermarks` and `rejected`."""

    rows: pa.Table
    watermarks: list[DecodedWatermark] = field(default_factory=list)
    rejected: list[Rejected] = field(default_factory=list)


class InvalidRecord(Exception):
    """Raised with a `RejectionReason` and a detail for the user."""


@dataclass(frozen=True)
class Decoder:
    """Decodes and validates the messages of a stream's input topics.

    Attributes:
        axis: How the stream writes its times.
        edge_features: The features and links to keep of each edge.
        node_features: The features to keep of each node record.
        mapping: Where an edge's message has its fields.
    """

    axis: TimeAxis = field(default_factory=TimeAxis)
    edge_features: FeatureNames = field(default_factory=FeatureNames)
    node_features: FeatureNames = field(default_factory=FeatureNames)
    mapping: FieldMapping = field(default_factory=FieldMapping)

    def decode(
        self, kind: Input, batch: Batch, latest: float = float("inf"), max_step: int | None = None
    ) -> Decoded:
        """Decode one batch.

        Args:
            kind: The input that the batch's topic holds.
            batch: The messages.
            latest: A record that is dated after this tick is rejected as `future_time`.
            max_step: If given, `latest` stays this many ticks ahead of each accepted record.
        """
        if kind == "nodes" or self.axis.stepped or max_step is not None:
            return self._decode_each(kind, batch, latest, max_step)
        positions, found = (
            columnar_decoding.read_edges(
                batch.values, self.axis, latest, self.edge_features, self.mapping
            )
            if kind == "edges"
            else columnar_decoding.read_labels(batch.values, self.axis, latest)
        )
        offsets = np.array(batch.offsets, np.int64)
        partition = np.full(len(positions), batch.partition)
        rows = columns.build(kind, **found, partition=partition, offset=offsets[positions])
        if len(rows) == len(offsets):
            return Decoded(rows)
        others = np.delete(np.arange(len(offsets)), positions)
        values = [batch.values[n] for n in others.tolist()]
        rest = self._decode_each(
            kind, replace(batch, offsets=offsets[others].tolist(), values=values), latest
        )
        rows = pa.concat_tables([rows, rest.rows]).sort_by("offset") if len(rest.rows) else rows
        return replace(rest, rows=rows)

    def decode_edge(self, value: bytes, latest: float) -> DecodedEdge:
        """Decode one message that must be an edge, or raise `InvalidRecord`. See `decode`."""
        try:
            _check_size(value)
            edge = self._edge(self._edge_parser(value), latest)
        except (msgspec.DecodeError, UnicodeDecodeError) as error:
            raise InvalidRecord(*_rejection(error)) from None
        if isinstance(edge, DecodedWatermark):
            raise InvalidRecord("missing_field", "this is a watermark, and no edge")
        return edge

    @cached_property
    def _edge_parser(self) -> Callable[[bytes], _EdgeMessage]:
        if not self.mapping.native:
            return self._parse_users_edge
        return _parse_linked_edge if self.edge_features.links else _parse_edge

    def _decode_each(
        self, kind: Input, batch: Batch, latest: float, max_step: int | None = None
    ) -> Decoded:
        """The reference decoder, which takes one message at a time and explains each rejection."""
        readers: dict[Input, tuple[Callable[..., Any], Callable[..., tuple[Any, ...]]]] = {
            "edges": (self._edge_parser, self._edge),
            "nodes": (_parse_node, self._node),
            "labels": (_parse_label, self._label),
        }
        parse, read = readers[kind]
        rows, offsets, watermarks, rejected = [], [], [], []
        for offset, value in zip(batch.offsets, batch.values, strict=True):
            try:
                if value is None or len(value) > 2 * MAX_NESTING:  # no shorter one breaks a limit
                    _check_size(value)
                row = read(parse(value), latest)
            except (InvalidRecord, msgspec.DecodeError, UnicodeDecodeError) as error:
                reason, detail = _rejection(error)
                rejected.append(
                    Rejected.of(reason, detail, batch.topic, batch.partition, offset, value)
                )
                continue
            if isinstance(row, DecodedWatermark):
                watermarks.append(row._replace(offset=offset))
            else:
                rows.append(row)
                offsets.append(offset)
            if max_step is not None:
                latest = max(
                    latest, (row.time if isinstance(row, DecodedWatermark) else row[3]) + max_step
                )

        names = columns.SCHEMAS[kind].names[:-2]
        found: dict[str, Any] = {name: [row[i] for row in rows] for i, name in enumerate(names)}
        partition = np.full(len(rows), batch.partition)
        table = columns.build(kind, **found, partition=partition, offset=offsets)
        return Decoded(table, watermarks, rejected)

    def _parse_users_edge(self, value: bytes) -> _EdgeMessage:
        extracted = self.mapping.extract(_parse_object(value), self.edge_features.numbers)
        try:
            form = _LinkedEdgeMessage if self.edge_features.links else _EdgeMessage
            return msgspec.convert(extracted, form)
        except msgspec.ValidationError as error:
            cause, _, name = str(error).removesuffix("`").partition(" - at `$.")
            raise InvalidRecord("invalid_field", f"{self.mapping.path_of(name)}: {cause}") from None

    def _edge(self, edge: _EdgeMessage, latest: float) -> DecodedEdge | DecodedWatermark:
        if edge.id is None or edge.src is None or edge.dst is None or edge.time is None:
            fields = ("id", "src", "dst", "time")
            missing = [self.mapping.path_of(name) for name in fields if getattr(edge, name) is None]
            if edge.watermark is not None and len(missing) == len(fields):
                return DecodedWatermark(self._time(edge.watermark, latest), edge.hold)
            raise InvalidRecord("missing_field", f"an edge needs {', '.join(missing)}")
        time = self._time(edge.time, latest)
        features = _select_features(edge.features, self.edge_features)
        given = getattr(edge, "links", None) or {}
        links = [_link(name, given.get(name)) for name in self.edge_features.links]
        ids = _id(edge.id), _id(edge.src), _id(edge.dst)
        return DecodedEdge(*ids, time, edge.amount, *features, links)

    def _node(self, node: _NodeMessage, latest: float) -> tuple[Any, ...]:
        time, names = self._time(node.time, latest), self.node_features
        if not isinstance(node.features, list):
            return _id(node.id), time, *_select_features(node.features, names)
        if len(node.features) != len(names.numbers):
            raise InvalidRecord(
                "feature_width",
                f"{len(node.features)} features, but nodes.features names {len(names.numbers)}",
            )
        return _id(node.id), time, node.features, [None] * len(names.categories)

    def _label(self, label: _LabelMessage, latest: float) -> tuple[Any, ...]:
        return label.kind, _id(label.id), label.label, self._time(label.known_at, latest)

    def _time(self, time: datetime | float, latest: float) -> int:
        try:
            ticks = self.axis.ticks(time)
        except (ValueError, OverflowError) as error:
            raise InvalidRecord("invalid_time", str(error)) from None
        if ticks > latest:
            now = "its partition's last step" if self.axis.stepped else "the clock"
            raise InvalidRecord(
                "future_time", f"{time} is ahead of {now} by more than window.future_tolerance"
            )
        return ticks


def _check_size(value: bytes | None) -> None:
    if value is None:
        raise InvalidRecord("tombstone", "the message has no value")
    if len(value) > MAX_RECORD_BYTES:
        raise InvalidRecord("too_large", f"a record may have {MAX_RECORD_BYTES:,} bytes")
    if nests_too_deep(value):
        raise InvalidRecord("too_large", f"a record may be nested {MAX_NESTING} deep")


def _id(id: str | int) -> str:
    if not isinstance(id, int):  # msgspec has checked a string's length
        return id
    if len(str(id)) > MAX_ID_LENGTH:
        raise InvalidRecord("invalid_field", f"an id may have {MAX_ID_LENGTH} characters")
    return str(id)


def _select_features(
    features: dict[str, Any] | None, names: FeatureNames
) -> tuple[Sequence[float | None], Sequence[str | None]]:
    if not names.numbers and not names.categories:
        return (), ()
    features = features or {}
    return (
        [_number(name, features.get(name)) for name in names.numbers],
        [_category(name, features.get(name)) for name in names.categories],
    )


def _number(name: str, value: Any) -> float | None:
    if value is None:
        return None
    if isinstance(value, int | float) and abs(value) <= MAX_MAGNITUDE:
        return float(value)
    raise InvalidRecord(
        "invalid_field", f"feature {name!r} must be a number within ±{MAX_MAGNITUDE}"
    )


def _category(name: str, value: Any) -> str | None:
    if isinstance(value, list | dict):
        raise InvalidRecord("invalid_field", f"feature {name!r} must be a string or a number")
    return canonical_category(value)


def _link(name: str, value: Any) -> str | None:
    if value is None:
        return None
    is_whole = type(value) is float and value.is_integer() and abs(value) < _MAX_EXACT_FLOAT
    if not (is_whole or type(value) in (str, int)):
        raise InvalidRecord("invalid_field", f"link {name!r} must be a string or a whole number")
    if len(text := str(int(value) if is_whole else value)) > MAX_ID_LENGTH:
        raise InvalidRecord("invalid_field", f"link {name!r} may have {MAX_ID_LENGTH} characters")
    return canonical_link(text)


def _rejection(error: Exception) -> tuple[str, str]:
    if isinstance(error, InvalidRecord):
        return error.args[0], error.args[1]
    if isinstance(error, msgspec.ValidationError):
        missing = "missing required field" in str(error)
        return "missing_field" if missing else "invalid_field", str(error)
    return "invalid_json", str(error)
