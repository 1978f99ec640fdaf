"""Parses a file's rows into edges and labels, a batch at a time and in the file's order."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray
from xxhash import xxh3_64

from ..records import columns
from ..records.categories import canonical_categories
from ..records.limits import MAX_MAGNITUDE
from ..serde.mapping import scale
from .dates import TimeParser
from .ids_and_labels import read_ids, read_labels, read_links
from .mapping import FileMapping
from .numbers import NumberParser
from .table_reader import Cells, TableReader

_Part = dict[str, Cells]
_LABEL_COLUMNS = ("label", "known_at")


class LabelReader:
    """Parses the `label` and `known_at` columns of a file."""

    def __init__(self, reader: TableReader, mapping: FileMapping) -> None:
        self._reader, self._mapping, file = reader, mapping, mapping.labels
        self._label = file.label and reader.column(file.label, "labels.file.label")
        known_at = file.known_at and reader.column(file.known_at, "labels.file.known_at")
        self._times = TimeParser(reader, known_at, mapping) if known_at else None
        self.names = [name for name in (self._label, known_at) if name]

    def of(self, part: _Part, rows: int) -> dict[str, Any]:
        """A batch's `label` and `known_at` arrays. Without a label column, all are illicit."""
        times, illicit = self._times, self._mapping.labels.illicit
        return {
            "label": read_labels(part[self._label], illicit)
            if self._label
            else pa.array(np.ones(rows, np.int8)),
            "known_at": times.read(part[times.name]) if times else pa.nulls(rows, pa.int64()),
        }

    def labels(self) -> Iterator[pa.Table]:
        """Yield whole label records, from a file in which a column names each label's subject."""
        file, done = self._mapping.labels, 0
        subject = self._reader.column(file.id, "labels.file.id")
        for part in self._reader.read(subject, *self.names):
            ids = read_ids(part[subject], file.id_prefix)
            offset, done = done + np.arange(len(ids)), done + len(ids)
            kind = pa.repeat(file.kind, len(ids))
            yield columns.build(
                "labels", kind=kind, id=ids, offset=offset, **self.of(part, len(ids))
            )


class EdgeReader:
    """Iterates over a file's edges. With `labels`, each has its row's `label` and `known_at`."""

    SCHEMA = pa.schema(
        [*columns.SCHEMAS["edges"], *map(columns.SCHEMAS["labels"].field, _LABEL_COLUMNS)]
    )

    def __init__(
        self, reader: TableReader, mapping: FileMapping, labels: LabelReader | None = None
    ) -> None:
        self._reader, self._file, self._labels = reader, mapping.edges, labels
        file, features = mapping.edges, mapping.features
        self._names = {
            key: reader.column(name, f"edges.file.{key}")
            for key in ("id", "src", "dst", "time", "time_of_day", "amount")
            if (name := getattr(file, key))
        }

        def feature(name: str) -> str:
            return reader.column(file.features.get(name, name), f"edges.file.features.{name}")

        self.times = TimeParser(reader, self._names["time"], mapping)
        self._amounts = (
            NumberParser(reader, self._names["amount"], file.decimal) if file.amount else None
        )
        self._numbers = [
            NumberParser(reader, feature(name), file.decimal) for name in features.numbers
        ]
        self._categories = list(map(feature, features.categories))
        self._links = [
            reader.column(file.links.get(name, name), f"edges.file.links.{name}")
            for name in features.links
        ]
        self._hashes = {name: xxh3_64() for name in ("src", "dst", "time", "amount")}

    @property
    def digest(self) -> str:
        """A hash of the values of the edges read so far, which does not depend on their format."""
        return xxh3_64(b"".join(each.digest() for each in self._hashes.values())).hexdigest()

    def __iter__(self) -> Iterator[pa.Table]:
        names = [*self._names.values(), *(each.name for each in self._numbers)]
        names += [*self._categories, *self._links]
        if self._labels:
            names += self._labels.names
        done = 0
        for part in self._reader.read(*names):
            edges = self._edges(part, done)
            done += len(edges)
            self._hash(edges)
            labels = self._labels.of(part, len(edges)) if self._labels else {}
            extra = [labels.get(name, pa.nulls(len(edges))) for name in _LABEL_COLUMNS]
            yield pa.table([*edges.columns, *extra], schema=self.SCHEMA)

    def _edges(self, part: _Part, first: int) -> pa.Table:
        cells, file = {key: part[name] for key, name in self._names.items()}, self._file
        rows = len(cells["src"])
        values = {
            "src": read_ids(cells["src"], file.src_prefix),
            "dst": read_ids(cells["dst"], file.dst_prefix),
            "id": read_ids(cells["id"]) if file.id else pa.nulls(rows),
            "time": self._time(cells["time"], cells.get("time_of_day")),
        }
        if self._amounts:
            amounts = scale(self._amounts.read(cells["amount"]), file.amount_scale)
            cells["amount"].require(
                ~(np.abs(amounts) > MAX_MAGNITUDE), "is too large for edges.file.amount_scale."
            )
            values["amount"] = _nullable(amounts)
        if self._numbers:
            numbers = [each.read(part[each.name]).astype(np.float32) for each in self._numbers]
            values["numbers"] = columns.by_row(list(map(_nullable, numbers)))
        if self._categories:
            categories = [part[name].text for name in self._categories]
            values["categories"] = columns.by_row(list(map(canonical_categories, categories)))
        if self._links:
            values["links"] = columns.by_row([read_links(part[name]) for name in self._links])
        return columns.build("edges", offset=first + np.arange(rows), **values)

    def _time(self, cells: Cells, clock: Cells | None) -> pa.Array:
        remedy = "Fill it in, or remove the row if it is not a record."
        cells.require_all(remedy)
        if clock is not None:
            clock.require_all(remedy)
            cells = replace(cells, text=pc.binary_join_element_wise(cells.text, clock.text, " "))
        ticks = self.times.read(cells)
        cells.require(ticks.is_valid(), f"is not a time. {remedy}")
        return ticks

    def _hash(self, edges: pa.Table) -> None:
        for name in ("src", "dst"):
            ids: Any = edges[name].to_pylist()
            self._hashes[name].update("\0".join([*ids, ""]).encode())
        self._hashes["time"].update(columns.array(edges, "time").astype("<i8").tobytes())
        amounts = np.nan_to_num(columns.array(edges, "amount"), nan=np.inf)
        self._hashes["amount"].update(amounts.astype("<f8").tobytes())


def _nullable(numbers: NDArray[Any]) -> pa.Array:
    return pa.array(numbers, mask=np.isnan(numbers))
