"""Turns a file's rows into edges and labels, a batch at a time and in the file's order.

A column's decimal mark or order of dates is found by reading on until a value shows it. Either the
first bad row stops the reading, or all bad rows are saved.
"""

import logging
import re
from collections.abc import Iterator, Sequence, Set
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from typing import Any, Self

import msgspec
import numpy as np
import pyarrow as pa
from xxhash import xxh3_64

from ...errors import SourceError
from ...records import columns
from ..serde import Field, FieldPath, Notation, RecordProblem, Validator, edge_validator
from ..values import (
    ALL_ORDERS,
    IdParser,
    LabelParser,
    NumberParser,
    Section,
    SignParser,
    TimeParser,
    UndecidedParser,
    ZoneParser,
    likely_orders,
    split_number,
    split_time,
    tidied,
)
from .mapping import FileMapping
from .table_reader import Rows, TableReader

log = logging.getLogger(__name__)

_MOST_SKIPPED = 1_000_000
_SETTING = "edges.file.skip_bad_rows_to (init --skip-bad-rows)"
_TOTAL = re.compile(
    r"\W*(?:grand |sub-? ?|end|zwischen)?"
    r"(?:tota+l[es]*|sum|summe|gesamt\w*|somme|suma|итого|合[计計])(?:\W.*)?",
    re.I,
)


class BadRows:
    """The unusable rows of one export.

    Args:
        folder: Where to save them. Without one, `add` raises `SourceError` for the first. With
            None, that error does not suggest one.

    Attributes:
        count: How many there have been.
    """

    def __init__(self, export: Path, folder: str | None) -> None:
        self.count, self._export, self._first = 0, export, ""
        self.file = Path(folder or "").expanduser() / f"{export.absolute().name}.skipped.jsonl"
        self._skips = bool(folder)
        self._remedy = "" if folder is None else f" To go on without such rows, set {_SETTING}."
        self._problems: dict[TableReader, dict[int, str]] = {}

    def add(self, rows: Rows, problems: dict[int, RecordProblem]) -> None:
        """Take a batch's malformed rows, and the `problems` of others by their positions in it."""
        numbers = {int(rows.numbers[n]): problem for n, problem in problems.items()}
        if not (found := {n: _worded(each) for n, each in numbers.items()} | rows.malformed):
            return
        # Each look at a whole row reads the file again, so only those that will be quoted get one.
        ambiguous = [number for number, problem in numbers.items() if problem.is_ambiguous]
        quoted = set(ambiguous[:1] + ([] if self._first else [min(found)]))
        for number, row in islice(rows.origin.whole_rows(quoted), len(quoted)):
            if _is_totals(row):
                found[number] = "seems to be a row of totals, and no record. Remove it."
                numbers.pop(number, None)
        if number := next((each for each in ambiguous if each in numbers), None):
            # A setting would save this row, and likely many more.
            raise SourceError(f"{rows.origin.path}, row {number}: {found[number]}")
        number = min(found)
        place = f"{rows.origin.path}, row {number}{':' * (number in numbers)}"
        self._first = self._first or f"{place} {found[number]}"
        if not self._skips:
            raise SourceError(self._first + self._remedy)
        self._problems.setdefault(rows.origin, {}).update(found)
        self.count += len(found)
        if self.count > _MOST_SKIPPED:
            raise self._too_many(f"over {_MOST_SKIPPED:,}")

    def save(self, usable: int) -> None:
        """Write them as JSON Lines, once the export has been read and has had `usable` others."""
        if self.count > usable:
            raise self._too_many(f"{self.count:,} of {self.count + usable:,}")
        if not self.count:
            return
        encode = msgspec.json.Encoder(enc_hook=str).encode
        self.file.parent.mkdir(0o700, parents=True, exist_ok=True)
        with self.file.open("wb") as sink:
            for reader, problems in self._problems.items():
                for number, row in reader.whole_rows(problems):
                    saved = {"file": str(reader.path), "row": number, "problem": problems[number]}
                    sink.write(encode(saved | {"values": row}) + b"\n")
        log.warning(
            "Rows skipped, and saved to %s: %s. The first: %s",
            self.file,
            f"{self.count:,}",
            self._first,
        )

    def _too_many(self, count: str) -> SourceError:
        return SourceError(
            f"{self._export}: {count} rows cannot be used, which is too many to skip. The first: "
            f"{self._first}"
        )


def _is_totals(row: Any) -> bool:
    """Whether a row begins with a word such as "Total", or has only a few numbers."""
    values = list(row.values()) if isinstance(row, dict) else row
    if not isinstance(values, list):
        return False
    cells = [text for each in values if each is not None and (text := str(each).strip())]
    are_sums = 2 * len(cells) <= len(values) and all(map(split_number, cells))
    return bool(cells) and (are_sums or bool(_TOTAL.fullmatch(cells[0][:99])))


def _worded(problem: RecordProblem) -> str:
    if problem.reason != "missing_field":
        return problem.text
    path = problem.text.partition(", ")[0]
    return f"{path} has no value. Fill it in, or remove the row if it is not a record."


@dataclass(frozen=True, kw_only=True)
class FileNotation(Notation):
    """How a file writes numbers and times, where its settings leave that to each column."""

    reader: TableReader
    _marks: dict[FieldPath, str | None] = field(default_factory=dict)
    _orders: dict[FieldPath, Set[str]] = field(default_factory=dict)

    @classmethod
    def of(cls, reader: TableReader, mapping: FileMapping) -> Self:
        section, file = Section("edges.file", has_flags=True), mapping.edges
        return cls(
            section,
            mapping.own_axis,
            file.decimal,
            file.date_order,
            small_epochs=False,
            bare_has_point=False,
            reader=reader,
        )

    def mark_of(self, path: FieldPath) -> str | None:
        if self.decimal != "auto":
            return self.decimal
        if path not in self._marks:
            numbers = filter(None, map(split_number, self._values(path)))
            self._marks[path] = next((each.marks for each in numbers if len(each.marks) == 1), None)
        return self._marks[path]

    def orders_of(self, path: FieldPath) -> Set[str]:
        if self.date_order != "auto":
            return {self.date_order}
        if path not in self._orders:
            orders: Set[str] = ALL_ORDERS
            for time in filter(None, map(split_time, map(tidied, self._values(path)))):
                # A date that fits no remaining order is reported when it is parsed.
                if len(orders := orders & likely_orders(time.day) or orders) == 1:
                    break
            self._orders[path] = orders
        return self._orders[path]

    def _values(self, path: FieldPath) -> Iterator[str]:
        name = self.reader.column(str(path), self.section.name)
        return (value for rows in self.reader.read(name) for value in rows[name].values)


_LABEL_COLUMNS = ("label", "undecided", "known_at")
_EDGE_SETTINGS = {
    "numbers": "features",
    "categories": "features",
}


def _setting_of(column: str, labels: str) -> str:
    """The setting that names a column. `labels` is the section of the file's labels."""
    if column == "subject" or column in _LABEL_COLUMNS:
        return f"{labels}.{column.replace('subject', 'id')}"
    return f"edges.file.{_EDGE_SETTINGS.get(column, column)}"


class ValidRows:
    """Iterates over the columns of each batch's usable rows, with their `offset`s in the file."""

    def __init__(
        self,
        reader: TableReader,
        fields: Sequence[Field],
        mapping: FileMapping,
        *,
        may_skip: bool = True,
    ) -> None:
        self._reader, self.validator = reader, Validator(fields)
        self.bad_rows = BadRows(reader.path, mapping.edges.skip_bad_rows_to if may_skip else None)
        self._names = [
            reader.column(str(each.path), _setting_of(each.column, mapping.label_section))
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
        fields.append(Field("label", FieldPath.of(file.label), parser))
        fields.append(Field("undecided", FieldPath.of(file.label), UndecidedParser(parser)))
    if file.known_at:
        path = FieldPath.of(file.known_at)
        fields.append(Field("known_at", path, FileNotation.of(reader, mapping).times(path)))
    return fields


class LabelReader(ValidRows):
    """Reads a file in which a column names each label's subject. With no label, all are frauds."""

    def __init__(self, reader: TableReader, mapping: FileMapping) -> None:
        self._kind, file = mapping.labels.kind, mapping.labels
        ids = IdParser(file.id_prefix, normalise=mapping.conventions.normalise_ids)
        subject = Field("subject", FieldPath.of(file.id), ids, required=True)
        fields = [subject, *label_fields(reader, mapping)]
        if zone := file.zone if file.path else mapping.edges.zone:
            fields.append(Field("zone", FieldPath.of(zone), ZoneParser()))
        super().__init__(reader, fields, mapping)

    def labels(self) -> Iterator[pa.Table]:
        for found in self:
            ids = found.pop("subject")
            found.setdefault("label", np.ones(len(ids), np.int8))
            yield columns.build("labels", kind=pa.repeat(self._kind, len(ids)), id=ids, **found)


class EdgeReader(ValidRows):
    """Reads a file's edges. If `with_labels` is set, each has its row's `label` and `known_at`."""

    SCHEMA = pa.schema(
        [*columns.SCHEMAS["edges"], *map(columns.SCHEMAS["labels"].field, _LABEL_COLUMNS)]
    ).append(pa.field("is_credit", pa.bool_()))

    def __init__(self, reader: TableReader, mapping: FileMapping, *, with_labels: bool) -> None:
        notation = FileNotation.of(reader, mapping)
        own = edge_validator(
            mapping.edges, mapping.features.own, notation, mapping.conventions
        ).fields
        labels = label_fields(reader, mapping) if with_labels else []
        super().__init__(reader, [*own, *labels], mapping)
        self._accounts = mapping.conventions.accounts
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
            edges = self._accounts().added_to(edges) if self._accounts else edges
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
