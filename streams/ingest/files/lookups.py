"""The files in which payments look things up, dated rates and accounts, as they stand just now."""

import logging
import math
import time
from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from threading import Thread
from typing import Any, Generic, TypeVar
from weakref import WeakMethod

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ...errors import SourceError
from ...records import IdForm, TimeAxis
from ...waiting import Outage
from ..serde import AccountTable, Field, FieldPath
from ..values import CategoryParser, CurrencyParser, DatedRates, IdParser, LinkParser
from .formats import open_table
from .mapping import AccountFile, EdgeFile, FileMapping
from .record_readers import FileNotation, ValidRows
from .table_reader import TableReader
from .vocabulary import name_finder

log = logging.getLogger(__name__)

_T = TypeVar("_T")
_RATE_COLUMNS = ("date", "currency", "rate")
_LOOK_EVERY_S = 1


class WatchedFile(Generic[_T]):
    """What a file holds. A thread reads it again when it changes, for as long as this is in use.

    Meanwhile, and while it is broken, its last good contents hold.

    Raises:
        SourceError: If it cannot be read at first.
    """

    def __init__(self, path: str, read: Callable[[Path], _T]) -> None:
        self._path, self._read = Path(path).expanduser(), read
        self._version, self._contents = self._stamp(), read(self._path)
        self._outage = Outage(log, Exception, f"{self._path} is used as it was before.")
        Thread(target=_watch, args=[WeakMethod(self._look)], name="file", daemon=True).start()

    def current(self) -> _T:
        return self._contents

    def _look(self) -> None:
        if (version := self._stamp()) != self._version:
            self._version = version
            with self._outage:
                contents = self._read(self._path)
                if self._stamp() == version:  # or else it was being written
                    self._contents = contents

    def _stamp(self) -> tuple[int, int] | None:
        with suppress(OSError):
            return (status := self._path.stat()).st_mtime_ns, status.st_size
        return None


def _watch(method: WeakMethod[Callable[[], None]]) -> None:
    while look := method():
        look()
        del look  # so that its owner can go
        time.sleep(_LOOK_EVERY_S)


def read_rates(path: Path, axis: TimeAxis) -> DatedRates:
    reader = _open(path, list(_RATE_COLUMNS), "edges.rates_file")
    mapping, (date, currency, rate) = (
        FileMapping(EdgeFile(), axis=axis),
        map(FieldPath.of, _RATE_COLUMNS),
    )
    notation = FileNotation.of(reader, mapping)
    fields = [
        Field("time", date, notation.times(date), required=True),
        Field("code", currency, CurrencyParser({}), required=True),
        Field("rate", rate, notation.numbers(rate), required=True),
    ]
    found: dict[str, dict[int, float]] = defaultdict(dict)
    rows = _read_all(path, reader, fields, mapping)
    for ticks, code, value in zip(*rows.to_pydict().values(), strict=True):
        if not 0 < value < math.inf or found[code].setdefault(ticks, value) != value:
            when = axis.format_one(ticks)
            raise SourceError(f"{path}: {code} needs one positive rate at {when}, not {value}.")
    return {
        code: (np.array(sorted(rates)), np.array([rates[each] for each in sorted(rates)]))
        for code, rates in found.items()
    }


def read_accounts(path: Path, file: AccountFile, axis: TimeAxis, normalise: IdForm) -> AccountTable:
    reader, mapping = _open(path, file.columns, "accounts.path"), FileMapping(EdgeFile(), axis=axis)
    notation = FileNotation.of(reader, mapping)
    numbers = [*filter(None, [file.ours]), *file.features]
    parsers = [
        (file.id, IdParser(file.id_prefix, normalise=normalise)),
        *((name, notation.numbers(FieldPath.of(name), booleans=True)) for name in numbers),
        *((name, notation.times(FieldPath.of(name))) for name in file.dates),
        *((name, CategoryParser()) for name in file.categories),
        *((name, LinkParser(normalise=normalise)) for name in filter(None, [file.owner])),
    ]
    fields = [
        Field(str(n), FieldPath.of(name), each, not n) for n, (name, each) in enumerate(parsers)
    ]
    rows = _read_all(path, reader, fields, mapping)
    names = rows.column_names
    rows = rows.group_by(names, use_threads=False).aggregate([]).select(names)
    counts = pc.value_counts(rows["0"])
    if repeated := counts.filter(pc.greater(counts.field("counts"), pa.scalar(1))):
        id = repeated[0]["values"].as_py()
        raise SourceError(
            f"{path}: {id!r} has several rows that differ. Keep one for each account."
        )

    ids, *others = (each.combine_chunks() for each in rows.columns)
    count = len(numbers) + len(file.dates)
    matrix: list[Any] = [
        each.to_numpy(zero_copy_only=False).astype(np.float64) for each in others[:count]
    ]
    matrix[: bool(file.ours)] = [(matrix[0] > 0) * 1.0 if file.ours else np.ones(len(ids))]
    categories, owners = (
        others[count : count + len(file.categories)],
        others[-1] if file.owner else None,
    )
    return AccountTable(ids, np.column_stack(matrix), len(file.dates), axis.day, categories, owners)


def _read_all(
    path: Path, reader: TableReader, fields: list[Field], mapping: FileMapping
) -> pa.Table:
    """A column for each field, in their order."""
    parts = [pa.table(rows) for rows in ValidRows(reader, fields, mapping, may_skip=False)]
    if not parts:
        raise SourceError(f"{path} has the names of its columns, but no rows.")
    return pa.concat_tables(parts).select([each.column for each in fields])


def _open(path: Path, names: list[str], setting: str) -> TableReader:
    if not path.exists():
        raise SourceError(f"There is no file {path}. Mend {setting}, or clear it.")
    reader = open_table(path, name_finder(names))
    if missing := [name for name in names if not reader.find(name)]:
        raise SourceError(f"{path} has no column {missing[0]!r}. It needs {', '.join(names)}.")
    return reader
