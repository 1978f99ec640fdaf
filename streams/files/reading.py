"""A sheet's rows as edges and as labels, a part at a time and in the file's own order."""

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
from .dates import Times
from .ids_and_labels import read_ids, read_labels
from .mapping import FileMapping
from .numbers import Numbers
from .table_reader import Cells, TableReader

_Part = dict[str, Cells]
_VERDICT = ("label", "known_at")


class LabelReader:
    """Reads the `label` and `known_at` of a sheet's rows."""

    def __init__(self, sheet: TableReader, layout: FileMapping) -> None:
        self._sheet, self._layout, file = sheet, layout, layout.labels
        self._label = file.label and sheet.column(file.label, "labels.file.label")
        known_at = file.known_at and sheet.column(file.known_at, "labels.file.known_at")
        self._times = Times(sheet, known_at, layout) if known_at else None
        self.names = [name for name in (self._label, known_at) if name]

    def of(self, part: _Part, rows: int) -> dict[str, Any]:
        times, illicit = self._times, self._layout.labels.illicit
        return {
            "label": read_labels(part[self._label], illicit)
            if self._label
            else pa.array(np.ones(rows, np.int8)),
            "known_at": times.read(part[times.name]) if times else pa.nulls(rows, pa.int64()),
        }

    def labels(self) -> Iterator[pa.Table]:
        """For a sheet in which a column names what each row's label is about."""
        file, done = self._layout.labels, 0
        subject = self._sheet.column(file.id, "labels.file.id")
        for part in self._sheet.read(subject, *self.names):
            ids = read_ids(part[subject], file.id_prefix)
            offset, done = done + np.arange(len(ids)), done + len(ids)
            kind = pa.repeat(file.kind, len(ids))
            yield columns.build(
                "labels", kind=kind, id=ids, offset=offset, **self.of(part, len(ids))
            )


class EdgeReader:
    """Reads a sheet's rows as edges, each with the `label` and `known_at` of its own row."""

    SCHEMA = pa.schema([*columns.SCHEMAS["edges"], *map(columns.SCHEMAS["labels"].field, _VERDICT)])

    def __init__(
        self, sheet: TableReader, layout: FileMapping, verdicts: LabelReader | None = None
    ) -> None:
        self._sheet, self._file, self._verdicts = sheet, layout.edges, verdicts
        file, features = layout.edges, layout.features
        self._names = {
            key: sheet.column(name, f"edges.file.{key}")
            for key in ("id", "src", "dst", "time", "time_of_day", "amount")
            if (name := getattr(file, key))
        }

        def feature(name: str) -> str:
            return sheet.column(file.features.get(name, name), f"edges.file.features.{name}")

        self.times = Times(sheet, self._names["time"], layout)
        self._amounts = Numbers(sheet, self._names["amount"], file.decimal) if file.amount else None
        self._numbers = [Numbers(sheet, feature(name), file.decimal) for name in features.numbers]
        self._categories = list(map(feature, features.categories))
        self._hashes = {name: xxh3_64() for name in ("src", "dst", "time", "amount")}

    @property
    def digest(self) -> str:
        """A hash of the edges so far: of their values, however the file spells them."""
        return xxh3_64(b"".join(each.digest() for each in self._hashes.values())).hexdigest()

    def __iter__(self) -> Iterator[pa.Table]:
        names = [*self._names.values(), *(each.name for each in self._numbers), *self._categories]
        done = 0
        for part in self._sheet.read(*names, *(self._verdicts.names if self._verdicts else ())):
            edges = self._edges(part, done)
            done += len(edges)
            self._hash(edges)
            verdicts = self._verdicts.of(part, len(edges)) if self._verdicts else {}
            extra = [verdicts.get(name, pa.nulls(len(edges))) for name in _VERDICT]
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
            values["numbers"] = _by_row(list(map(_nullable, numbers)))
        if self._categories:
            categories = [part[name].text for name in self._categories]
            values["categories"] = _by_row(list(map(canonical_categories, categories)))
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


def _by_row(arrays: list[Any]) -> pa.Array:
    """Columns of one type, as one column of lists."""
    order = np.arange(len(arrays) * len(arrays[0])).reshape(len(arrays), -1).T.ravel()
    starts: Any = np.arange(0, len(order) + 1, len(arrays), dtype=np.int32)
    return pa.ListArray.from_arrays(starts, pa.concat_arrays(arrays).take(order))
