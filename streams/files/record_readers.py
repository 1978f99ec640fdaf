"""Turns a file's rows into edges and labels, a batch at a time and in the file's order."""

import logging
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
from xxhash import xxh3_64

from ..records import columns
from ..serde.paths import Path
from ..serde.validation import Field, Validator, edge_validator
from ..serde.values.directions import SignParser
from ..serde.values.labels import LabelParser, UndecidedParser
from ..serde.values.numbers import NumberParser
from ..serde.values.parser import Section
from ..serde.values.texts import IdParser
from ..serde.values.times import TimeParser
from ..serde.values.zones import ZoneParser
from .bad_rows import BadRows
from .mapping import FileMapping
from .notation import FileNotation
from .table_reader import TableReader

log = logging.getLogger(__name__)

_LABEL_COLUMNS = ("label", "undecided", "known_at")
_SETTINGS = {
    **dict.fromkeys(("numbers", "categories"), "edges.file.features"),
    **{name: f"labels.file.{name}" for name in _LABEL_COLUMNS},
    **dict.fromkeys(("rate", "subunits"), "edges.file.currency"),
    "subject": "labels.file.id",
}


class _ValidRows:
    """Iterates over the columns of each batch's usable rows, with their `offset`s in the file."""

    def __init__(self, reader: TableReader, fields: Sequence[Field], mapping: FileMapping) -> None:
        self._reader, self.validator = reader, Validator(fields)
        self.bad_rows = BadRows(reader.path, mapping.edges.skip_bad_rows_to)
        self._names = [
            reader.column(str(each.path), _SETTINGS.get(each.column, f"edges.file.{each.column}"))
            for each in fields
        ]
        used = {part for name in self._names for part in reader.parts_of(name)}
        for name, alike in reader.repeated.items():
            if used.intersection(alike) == {name}:
                others = ", ".join(alike[1:])
                log.warning(
                    "%s: %s is the first column of that name, and not %s", reader.path, name, others
                )

    def __iter__(self) -> Iterator[dict[str, Any]]:
        done = invalid = 0
        for rows in self._reader.read(*self._names):
            values = [
                rows[name].to_parse(
                    as_numbers=isinstance(each.parser, NumberParser | SignParser | TimeParser),
                    as_written=each.column == "undecided",
                )
                for name, each in zip(self._names, self.validator.fields, strict=True)
            ]
            found, problems = self.validator.validate(values)
            self.bad_rows.add(rows, problems)
            found["offset"] = pa.array(done + np.arange(len(rows.numbers)))
            done, invalid = done + len(rows.numbers), invalid + len(problems)
            if problems:
                usable = np.delete(np.arange(len(rows.numbers)), list(problems))
                found = {name: each.take(usable) for name, each in found.items()}
            yield found
        self.bad_rows.save(done - invalid)


def label_fields(reader: TableReader, mapping: FileMapping) -> list[Field]:
    """The fields `label`, `undecided` and `known_at`, where the file has them."""
    file, fields = mapping.labels, []
    if file.label:
        parser = LabelParser(Section("labels.file", has_flags=True), file.illicit)
        fields.append(Field("label", Path.of(file.label), parser))
        fields.append(Field("undecided", Path.of(file.label), UndecidedParser(parser)))
    if file.known_at:
        path = Path.of(file.known_at)
        fields.append(Field("known_at", path, FileNotation.of(reader, mapping).times(path)))
    return fields


class LabelReader(_ValidRows):
    """Reads a file in which a column names each label's subject. With no label, all are frauds."""

    def __init__(self, reader: TableReader, mapping: FileMapping) -> None:
        self._kind, file = mapping.labels.kind, mapping.labels
        ids = IdParser(file.id_prefix, normalise=mapping.conventions.normalise_ids)
        subject = Field("subject", Path.of(file.id), ids, required=True)
        fields = [subject, *label_fields(reader, mapping)]
        if zone := file.zone if file.path else mapping.edges.zone:
            fields.append(Field("zone", Path.of(zone), ZoneParser()))
        super().__init__(reader, fields, mapping)

    def labels(self) -> Iterator[pa.Table]:
        for found in self:
            ids = found.pop("subject")
            found.setdefault("label", np.ones(len(ids), np.int8))
            yield columns.build("labels", kind=pa.repeat(self._kind, len(ids)), id=ids, **found)


class EdgeReader(_ValidRows):
    """Reads a file's edges. `with_labels`, each has its row's `label` and `known_at`."""

    SCHEMA = pa.schema(
        [*columns.SCHEMAS["edges"], *map(columns.SCHEMAS["labels"].field, _LABEL_COLUMNS)]
    ).append(pa.field("is_credit", pa.bool_()))

    def __init__(self, reader: TableReader, mapping: FileMapping, *, with_labels: bool) -> None:
        notation = FileNotation.of(reader, mapping)
        own = edge_validator(mapping.edges, mapping.features, notation, mapping.conventions).fields
        labels = label_fields(reader, mapping) if with_labels else []
        super().__init__(reader, [*own, *labels], mapping)
        self._hashes = {name: xxh3_64() for name in ("src", "dst", "time", "amount")}

    @property
    def digest(self) -> str:
        """A hash of the values of the edges read so far, which does not depend on their format."""
        return xxh3_64(b"".join(each.digest() for each in self._hashes.values())).hexdigest()

    def edges(self) -> Iterator[pa.Table]:
        for found in self:
            none = pa.nulls(len(found["src"]))
            labels = [found.pop(name, none) for name in _LABEL_COLUMNS]
            edges = columns.build("edges", **{"id": none} | found)
            self._hash(edges)
            is_credit = found.get("direction", none)
            yield pa.table([*edges.columns, *labels, is_credit], schema=self.SCHEMA)

    def _hash(self, edges: pa.Table) -> None:
        for name in ("src", "dst"):
            ids: Any = edges[name].to_pylist()
            self._hashes[name].update("\0".join([*ids, ""]).encode())
        self._hashes["time"].update(columns.array(edges, "time").astype("<i8").tobytes())
        amounts = np.nan_to_num(columns.array(edges, "amount"), nan=np.inf)
        self._hashes["amount"].update(amounts.astype("<f8").tobytes())
