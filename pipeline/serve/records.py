"""A decision's forms: in the journal, on the topic `decisions`, and in the table."""

from collections.abc import Sequence
from datetime import datetime
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ...streams.records.types import Answer, Edge
from ...streams.serde.decoding import Batch, DecodedEdge, Decoder
from ...streams.serde.encoding import encode
from ..archive.tables import DECISIONS
from ..config.config import Config
from .journal import Answered, Unsent


class Circumstances(msgspec.Struct):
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


circumstances_in = msgspec.json.Decoder(Circumstances).decode
answer_in = msgspec.json.Decoder(Answer).decode
_published_in = msgspec.json.Decoder(_Published).decode
_fields_in = msgspec.json.Decoder(dict[str, Any]).decode


class DecisionCodec:
    """Converts one stream's decisions. Their edges are in deftstream's own form, whatever came."""

    def __init__(self, config: Config) -> None:
        self._axis, self._spec, self._names = config.axis, config.spec, config.edge_features
        self._decoder = Decoder(self._axis, self._names)

    def edge_json(self, edge: DecodedEdge) -> bytes:
        """The same bytes for any two requests that say the same."""
        names = self._names
        features = zip(
            names.numbers + names.categories, [*edge.numbers, *edge.categories], strict=True
        )
        links: Any = dict(zip(names.links, edge.links, strict=True))
        time = self._axis.format_one(edge.time)
        return encode(Edge(*edge[:3], time, edge.amount, dict(features) or None, links or None))

    def edges(self, jsons: Sequence[bytes]) -> pa.Table:
        """The inverse of `edge_json`, as a table of edges."""
        return self._decoder.decode("edges", Batch("", 0, range(len(jsons)), jsons)).rows

    def answered(self, record: bytes) -> Answered:
        """Read a record of the topic. Raises `InvalidRecord` or msgspec's errors for any other."""
        published = _published_in(record)
        edge = self._decoder.decode_edge(bytes(published.edge), float("inf"))
        answer = Answer(*(getattr(published, name) for name in Answer.__struct_fields__))
        return Answered(published.shard, edge.id, self.edge_json(edge), edge.time, encode(answer))

    def messages(self, rows: Sequence[Unsent]) -> list[bytes]:
        """Each row as a `Decision`, put together from the JSON that it holds."""
        inputs: Any = _inputs(rows)
        # Arrow prints a float32 with the fewest digits that give it back.
        numbers = inputs.values.cast(pa.string()).fill_null("null")
        texts: Any = pc.binary_join(pa.ListArray.from_arrays(inputs.offsets, numbers), ",")
        return [
            b'%s,"edge":%s,%s,"inputs":[%s]}'
            % (row.answer[:-1], row.edge, row.circumstances[1:-1], text)
            for row, text in zip(rows, texts.cast(pa.binary()).to_pylist(), strict=True)
        ]

    def table(self, rows: Sequence[Unsent]) -> pa.Table:
        """The rows with the columns `DECISIONS`."""
        edges = self.edges([row.edge for row in rows])
        records = [
            _fields_in(row.answer) | msgspec.structs.asdict(circumstances_in(row.circumstances))
            for row in rows
        ]
        found: dict[str, Any] = {name: edges[name] for name in edges.column_names}
        found |= {"window": self._spec.index(edges["time"].to_numpy()), "inputs": _inputs(rows)}
        for field in (each for each in DECISIONS if each.name not in found):
            found[field.name] = pa.array([each[field.name] for each in records], field.type)
        return pa.table({name: found[name] for name in DECISIONS.names}, DECISIONS)


def _inputs(rows: Sequence[Unsent]) -> pa.Array:
    """Each row's inputs as a list, with a null for a missing one."""
    values = np.frombuffer(b"".join(row.inputs for row in rows), np.float32)
    starts: Any = np.cumsum(
        [0, *(len(row.inputs) // values.itemsize for row in rows)], dtype=np.int32
    )
    return pa.ListArray.from_arrays(starts, pa.array(values, mask=~np.isfinite(values)))
