"""The first edges and labels of a file, as records to show."""

from collections.abc import Iterable, Iterator
from itertools import chain, islice
from typing import Any

import msgspec
import pyarrow as pa

from ....streams.files.file_source import FileSource
from ....streams.serde.encoding import Encoder
from ...config.config import Config

Record = dict[str, Any]


def first_edges(source: FileSource, config: Config, count: int) -> list[Record]:
    """The earliest edges, in deftstream's own form."""
    encoded = Encoder(config.axis, config.edge_features).inputs(
        "edges", next(source.rows("edges"))[:count]
    )
    return list(map(msgspec.json.decode, encoded))


def first_labels(source: FileSource, config: Config, count: int) -> list[Record]:
    """The earliest labels. One that has no date, and so never enters history, has no `known_at`."""
    records = []
    for row in islice(_rows(chain(source.rows("labels"), source.undated_labels())), count):
        ticks = None if row["undated"] else row["known_at"]
        known_at = None if ticks is None else config.axis.format_one(ticks)
        label = "pending" if row["undecided"] == "open" else row["label"]
        records.append({"kind": row["kind"], "id": row["id"], "label": label, "known_at": known_at})
    return records


def _rows(tables: Iterable[pa.Table]) -> Iterator[Record]:
    return (row for table in tables for row in table.to_pylist())
