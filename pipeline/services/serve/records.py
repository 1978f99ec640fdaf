"""A decision's forms: in the journal, on the topic `decisions`, and in the table."""

import math
from collections.abc import Sequence
from datetime import datetime
from functools import cached_property
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import json

from ....streams.ingest.serde import DecodedEdge, encode
from ....streams.records import PAYMENT_DETAILS, Answer, Batch, Edge, columns
from ...archive import DECISIONS
from ...config import Config
from ...sources import own_form_decoder_for
from .journal import Answered, OutboxEntry


class DecisionContext(msgspec.Struct):
    """The fields that a `Decision` has besides its `Answer`, its edge and its inputs."""

    shard: int
    decided_at: datetime
    threshold: float | None
    block_threshold: float | None
    policy: str
    aggregates: dict[str, float | None]


class _Published(Answer, frozen=True):
    """What a server reads of another's `Decision`."""

    edge: msgspec.Raw
    shard: int


context_in = msgspec.json.Decoder(DecisionContext).decode
answer_in = msgspec.json.Decoder(Answer).decode
_published_in = msgspec.json.Decoder(_Published).decode


def as_held(edge: DecodedEdge) -> DecodedEdge:
    """A payment that has been held is not completed, whatever its request says."""
    return edge._replace(status=None) if edge.status == "completed" else edge


class DecisionCodec:
    """Converts one stream's decisions. Their edges are in deftstream's own form, whatever came."""

    def __init__(self, config: Config) -> None:
        self._axis, self._spec, self._names = config.axis, config.spec, config.edge_features
        self._decoder = own_form_decoder_for(config)

    def edge_json(self, edge: DecodedEdge) -> bytes:
        """An edge as canonical JSON: the same bytes for any two requests that say the same."""
        names = self._names
        features = zip(
            names.numbers + names.categories, [*edge.numbers, *edge.categories], strict=True
        )
        links: Any = dict(zip(names.links, edge.links, strict=True))
        time = self._axis.format_one(edge.time)
        own = dict(features) or None, links or None
        details = edge.status, edge.original_amount, edge.original_currency
        return encode(Edge(*edge[:3], time, edge.amount, *own, *details))

    def edge_in(self, json: bytes) -> DecodedEdge:
        """The inverse of `edge_json`."""
        return self._decoder.decode_edge(json, math.inf)

    def says_the_same(self, first: bytes, second: bytes) -> bool:
        """Whether two requests are one. A rate, or an account, may have changed between them."""
        if first == second:
            return True
        one, other = self.edge_in(first), self.edge_in(second)
        unread = (
            ["original_amount", "original_currency"] if one.original_amount is None else ["amount"]
        )
        return self._as_sent(one, unread) == self._as_sent(other, unread)

    def _as_sent(self, edge: DecodedEdge, unread: list[str]) -> DecodedEdge:
        own, blanks = self._names.own, dict[str, Any].fromkeys(unread)
        numbers, categories = (
            edge.numbers[: len(own.numbers)],
            edge.categories[: len(own.categories)],
        )
        return edge._replace(numbers=numbers, categories=categories, **blanks)

    def for_history(self, edge: bytes, answer: bytes) -> bytes:
        """A decided edge, or an update, which has no answer, as history is to take it."""
        if answer and b'"completed"' in edge and answer_in(answer).action != "allow":
            return self.edge_json(as_held(self.edge_in(edge)))
        return edge

    def edges(self, jsons: Sequence[bytes | None]) -> pa.Table:
        """`edge_in` for many, as a table of edges."""
        return self._decoder.decode("edges", Batch("", 0, range(len(jsons)), jsons)).rows

    def answered(self, record: bytes) -> Answered:
        """Read a record of the topic. Raises `InvalidRecord` or msgspec's errors for any other."""
        published = _published_in(record)
        edge = self.edge_in(bytes(published.edge))
        answer = Answer(*(getattr(published, name) for name in Answer.__struct_fields__))
        return Answered(published.shard, edge.id, self.edge_json(edge), edge.time, encode(answer))

    def messages(self, rows: Sequence[OutboxEntry]) -> list[bytes]:
        """Each row as a `Decision`, put together from the JSON that it holds."""
        inputs: Any = _inputs(rows)
        # Arrow prints a float32 with the fewest digits that give it back.
        numbers = inputs.values.cast(pa.string()).fill_null("null")
        texts: Any = pc.binary_join(pa.ListArray.from_arrays(inputs.offsets, numbers), ",")
        return [
            b'{%s,"inputs":[%s]}' % (_members(row), text)
            for row, text in zip(rows, texts.cast(pa.binary()).to_pylist(), strict=True)
        ]

    def table(self, rows: Sequence[OutboxEntry]) -> pa.Table:
        """The rows with the columns `DECISIONS`. Arrow parses them, which needs no GIL."""
        text = b"".join([b"{%s}\n" % _members(row) for row in rows])
        read = json.read_json(
            pa.BufferReader(text),  # type: ignore[arg-type]
            json.ReadOptions(use_threads=False, block_size=len(text)),
            json.ParseOptions(self._schema),
        )
        edge: Any = read["edge"].chunk(0)
        names, time = self._names, edge.field("time").cast(pa.int64())
        found = {
            name: edge.field(name) for name in ("id", "src", "dst", "amount", *PAYMENT_DETAILS)
        }
        found |= {
            "time": time,
            "window": self._spec.index(time.to_numpy()),
            "numbers": _listed(edge.field("features"), names.numbers),
            "categories": _listed(edge.field("features"), names.categories),
            "links": _listed(edge.field("links"), names.links),
            "aggregates": _as_map(read["aggregates"].chunk(0)),
            "inputs": _inputs(rows),
        }
        arrays = [found[name] if name in found else read[name] for name in DECISIONS.names]
        return pa.table(arrays, schema=DECISIONS)

    @cached_property
    def _schema(self) -> pa.Schema:
        """The schema of `_members`. Aggregates are left open, since a restart may change them."""
        names, text, real = self._names, pa.string(), pa.float64()
        features = [(n, real) for n in names.numbers] + [(n, text) for n in names.categories]
        edge: Any = dict.fromkeys(("id", "src", "dst"), text) | {
            "time": self._axis.arrow_type,
            "amount": real,
            **PAYMENT_DETAILS,
            "features": pa.struct(features),
            "links": pa.struct([(name, text) for name in names.links]),
        }
        own = {*Answer.__struct_fields__, *DecisionContext.__struct_fields__} - {"aggregates"}
        nested: Any = {"edge": pa.struct(edge), "aggregates": pa.struct([])}
        return pa.schema({each.name: each.type for each in DECISIONS if each.name in own} | nested)


def _members(row: OutboxEntry) -> bytes:
    """The JSON members of a `Decision`, except its inputs."""
    return b'%s,"edge":%s,%s' % (row.answer[1:-1], row.edge, row.context[1:-1])


def _listed(objects: Any, names: Sequence[str], kind: pa.DataType | None = None) -> Any:
    """Some fields of each object, as a column of lists."""
    fields = [pc.struct_field(objects, [objects.type.get_field_index(name)]) for name in names]
    if not fields:
        return columns.in_rows(pa.nulls(0), len(objects), 0)
    return columns.by_row([each.cast(kind or each.type) for each in fields])


def _as_map(objects: Any) -> Any:
    names = objects.type.names
    values = _listed(objects, names, pa.float64())
    keys = pa.array(names * len(objects), pa.string())
    return pa.MapArray.from_arrays(values.offsets, keys, values.values.cast(pa.float64()))


def _inputs(rows: Sequence[OutboxEntry]) -> pa.Array:
    """Each row's inputs as a list, with a null for a missing one."""
    values = np.frombuffer(b"".join(row.inputs for row in rows), np.float32)
    starts: Any = np.cumsum(
        [0, *(len(row.inputs) // values.itemsize for row in rows)], dtype=np.int32
    )
    return pa.ListArray.from_arrays(starts, pa.array(values, mask=~np.isfinite(values)))
