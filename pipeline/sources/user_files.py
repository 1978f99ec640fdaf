"""A user's file under a config: as a source, and as its first edges and labels, to show."""

from collections.abc import Iterable, Iterator
from itertools import chain, islice
from typing import Any

import msgspec
import pyarrow as pa

from ...streams.ingest.files import Export, FileMapping, FileSource
from ...streams.ingest.serde import Encoder
from ..config import Config
from .codecs import conventions_for


def open_file_source(export: Export, config: Config, of_labels: Export | None = None) -> FileSource:
    """Check and sort a file of transactions, as `[edges.file]` and `[labels.file]` map it."""
    axis, labels = config.axis, config.labels
    if (delay := labels.delay_ticks(axis)) is None:
        # Often only frauds have a date. If licit labels came sooner, lacking one would mean fraud.
        delay = max(config.spec.length, labels.maturity_ticks(axis) if labels.file.known_at else 0)
    file, names = config.edges.file, config.edge_features
    conventions, undated = conventions_for(config), labels.are_undated
    mapping = FileMapping(
        file, labels.file, axis, names, delay, conventions, undated, labels.accounts
    )
    return FileSource(export, mapping, of_labels)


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
