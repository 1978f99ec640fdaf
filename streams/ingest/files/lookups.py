"""The files in which payments look things up, dated rates and accounts, as they stand just now."""

import logging
import math
import re
import time
from collections import defaultdict
from collections.abc import Callable, Iterable
from contextlib import suppress
from datetime import UTC, timedelta
from functools import partial
from pathlib import Path
from threading import Thread
from typing import Any, Generic, TypeVar
from weakref import WeakMethod

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from ...errors import SourceError
from ...records import EPOCH, IdForm, TimeAxis
from ...waiting import Outage
from ...windowing import NEVER
from ..serde import AccountTable, Field, FieldPath
from ..values import CategoryParser, CurrencyParser, DatedRates, IdParser, LinkParser
from .formats import open_table
from .mapping import AccountFile, EdgeFile, FileMapping, LabelFile
from .record_readers import FileNotation, ValidRows
from .table_reader import TableReader
from .vocabulary import name_finder

log = logging.getLogger(__name__)

_T = TypeVar("_T")
_RATE_COLUMNS = ("date", "currency", "rate")
_LOOK_EVERY_S = 1
_FRAUD_KIND = re.compile(r"(?i)(fraud|scam)[\W_]?(type|kind|category|scenario)|typology")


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
    numbers = partial(notation.numbers, booleans=True)
    roles: dict[str, tuple[Iterable[str], Callable[[FieldPath], Any]]] = {
        "id": ([file.id], lambda _: IdParser(file.id_prefix, normalise=normalise)),
        "known_at": ([file.known_at], notation.times),
        "ours": ([file.ours], numbers),
        "owner": ([file.owner], lambda _: LinkParser(normalise=normalise)),
        "feature": (file.features, numbers),
        "date": (file.dates, notation.times),
        "category": (file.categories, lambda _: CategoryParser()),
    }
    fields = [
        Field(f"{role} {column}", column, parser_of(column), required=role == "id")
        for role, (names, parser_of) in roles.items()
        for column in map(FieldPath.of, filter(None, names))
    ]
    rows = _read_all(path, reader, fields, mapping)
    rows = rows.group_by(rows.column_names, use_threads=False).aggregate([])

    def named(role: str) -> list[str]:
        return [each.column for each in fields if each.column.startswith(f"{role} ")]

    def of(role: str) -> list[Any]:
        return [rows[name].combine_chunks() for name in named(role)]

    counts = rows.group_by(named("id") + named("known_at")).aggregate([([], "count_all")])
    if repeated := counts.filter(pc.field("count_all") > 1):
        remedy = "time" if file.known_at else "account, or name their dates in accounts.known_at"
        id = repeated[named("id")[0]][0].as_py()
        raise SourceError(
            f"{path}: {id!r} has several rows that differ. Keep one for each {remedy}."
        )

    [ids], floats = of("id"), partial(np.asarray, dtype=np.float64)
    ours = floats(of("ours")[0]) > 0 if file.ours else np.ones(len(ids))
    return AccountTable(
        ids,
        _holds_from(of("known_at")[0], axis) if file.known_at else np.full(len(ids), NEVER),
        np.column_stack([floats(ours), *map(floats, of("feature") + of("date"))]),
        len(file.dates),
        axis.day,
        of("category"),
        of("owner")[0] if file.owner else None,
    )


def read_fraud_kinds(file: LabelFile, normalise: IdForm) -> pa.Table:
    """The `id` and the `kind` of each row of a file of labels. It has none if no column says."""
    none = pa.schema({"id": pa.string(), "kind": pa.string()}).empty_table()
    if not file.path:
        return none
    path = Path(file.path).expanduser()
    reader = _open(path, list(filter(None, (file.id, file.fraud_kind))), "labels.file.path")
    if not (column := file.fraud_kind or next(filter(_FRAUD_KIND.fullmatch, reader.names), "")):
        return none
    fields = [
        Field("id", FieldPath.of(file.id), IdParser(file.id_prefix, normalise=normalise)),
        Field("kind", FieldPath.of(column), CategoryParser()),
    ]
    return _read_all(path, reader, fields, FileMapping(EdgeFile())).drop_null()


def _holds_from(known_at: Any, axis: TimeAxis) -> NDArray[np.int64]:
    """A row with no date has always held. In a file of whole days, a row holds from its day's end.

    Otherwise a rating that a morning's fraud raised in the afternoon would reach that fraud.
    """
    zone = axis.zone or UTC
    times = (EPOCH + timedelta(microseconds=n.as_py()) for n in known_at.drop_null().unique())
    if not axis.stepped and all(f"{t.astimezone(zone):%H%M%S}" == "000000" for t in times):
        known_at = pc.add(known_at, pa.scalar(axis.day))
    return known_at.fill_null(NEVER).to_numpy()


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
