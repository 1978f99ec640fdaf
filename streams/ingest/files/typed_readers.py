"""Reads the formats whose values have types: JSON Lines, Avro, Parquet, ORC and Arrow."""

from collections.abc import Callable, Container, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from decimal import Decimal
from pathlib import Path
from types import NoneType
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from ...errors import SourceError
from ...records import MAX_NESTING, nests_too_deep
from ..serde import ABSENT, FieldPath, mapping as paths, parse_json
from ..values import MAX_EXACT_FLOAT, as_text, unwrapped
from .table_reader import (
    ANY_UNPACKED_BYTES,
    Cells,
    RowReader,
    Rows,
    TableReader,
    require_few_columns,
    require_usual_packing,
)
from .unpacking import PlainFile, TextLines


class NestedReader(RowReader):
    """A `TableReader` of records. Any record may add a key, so the names take a full pass."""

    def __init__(self) -> None:
        names: dict[str, None] = {}
        for _, record in self._records():
            if type(record) is dict:
                names |= dict.fromkeys(_leaf_names(record))
                require_few_columns(self.path, len(names))
        self._set_names(list(names))
        if not names:
            number, problem = next(self._records(), (0, None))
            cause = f", row {number} {problem}" if type(problem) is str else " holds no fields."
            raise SourceError(f"{self.path}{cause}")

    def has_path(self, name: str) -> bool:
        path = FieldPath.of(name)
        related = any(
            f"{a}.".startswith(f"{b}.") for n in self.names for a, b in ((name, n), (n, name))
        )
        records = (record for _, record in self._records())
        return related and "+" not in name and any(path.find(r) is not ABSENT for r in records)

    def _picker(self, names: Sequence[str]) -> Callable[[Any], Sequence[Any]]:
        paths = list(map(FieldPath.of, names))
        return lambda record: [path.get(record) for path in paths]

    def _cells(self, values: Sequence[Any]) -> Cells:
        return cells_of(values)

    def whole_rows(self, numbers: Container[int]) -> Iterator[tuple[int, Any]]:
        return ((number, record) for number, record in self._records() if number in numbers)


class JsonLinesReader(NestedReader):
    """A `TableReader` of JSON Lines."""

    def __init__(self, lines: TextLines) -> None:
        self.path, self._lines = lines.path, lines
        super().__init__()

    def whole_rows(self, numbers: Container[int]) -> Iterator[tuple[int, Any]]:
        return ((n, line.rstrip("\n")) for n, line in enumerate(self._lines, 1) if n in numbers)

    def _records(self) -> Iterator[tuple[int, dict[str, Any] | str]]:
        for number, line in enumerate(self._lines, 1):
            if line.strip():
                try:
                    if len(line) > MAX_NESTING and nests_too_deep(line.encode()):
                        raise ValueError(f"it is nested over {MAX_NESTING} deep")
                    if type(record := parse_json(line)) is not dict:
                        raise ValueError("it is another kind of value")
                except ValueError as error:
                    record = f"is not a JSON object: {error}. JSON Lines has one on each line."
                yield number, record


class AvroReader(NestedReader):
    """A `TableReader` of an Avro container file."""

    def __init__(self, source: PlainFile) -> None:
        self.path, self._file = source
        super().__init__()

    def _records(self) -> Iterator[tuple[int, Any]]:
        import fastavro

        try:
            with self._file.open("rb") as file:
                yield from enumerate(fastavro.reader(file), 1)
        except Exception as error:  # the library's errors have no common base
            raise SourceError(f"{self.path} cannot be read as Avro: {error!r}.") from error


def cells_of(values: Sequence[Any]) -> Cells:
    """Python values as cells. A list or an object is left for its field's parser to refuse."""
    values = [unwrapped(each) if type(each) is dict else each for each in values]
    kinds = set(map(type, values))
    nested = {n: each for n, each in enumerate(values) if type(each) in (list, dict)}
    text = pa.array(list(map(as_text, values)), pa.string())
    return replace(Cells.of(text, typed=kinds <= {int, float, Decimal, NoneType}), nested=nested)


def _leaf_names(record: dict[str, Any], prefix: str = "") -> Iterator[str]:
    for key, value in record.items():
        if type(value) is dict and unwrapped(value) is value:
            yield from _leaf_names(value, f"{prefix}{key}.")
        else:
            yield prefix + key


_MAX_EXACT_FLOAT32 = 2**24


class ArrowReader(TableReader):
    """A `TableReader` of an Arrow table, which turns every column type into text."""

    format = "a table"
    _instants: Container[str] = ()  # the columns of times that are in UTC, whatever their type says

    def __init__(self, path: Path, table: Any) -> None:
        self.path, self._table = path, table
        with self._translating_errors():
            self._columns = dict(_leaf_fields(self._schema()))
        if not self._columns:
            raise SourceError(f"{path} has no columns. Export it again.")
        require_few_columns(path, len(self._columns))
        self._set_names(list(self._columns))

    @classmethod
    def of_file(cls, source: PlainFile, format: str) -> Self:
        """Open an "orc" or an "ipc" file."""
        import pyarrow.dataset as ds

        try:
            return cls(source.path, ds.dataset(source.file, format=format))  # type: ignore[call-overload]
        except (OSError, pa.ArrowException) as error:
            raise SourceError(f"{source.path} cannot be read: {error}") from error

    def has_path(self, name: str) -> bool:
        return "+" not in name and self._locate(name) is not None

    def batches(self, names: Sequence[str], size: int) -> Iterator[Rows]:
        places: dict[str, Any] = {name: self._locate(name) for name in names}
        done = 0
        with self._translating_errors():
            for batch in self._batches(list({top: None for top, *_ in places.values()}), size):
                numbers, done = done + 1 + np.arange(len(batch)), done + len(batch)
                cells = {name: self._cells(name, batch, keys) for name, keys in places.items()}
                if len(batch):
                    yield Rows(self, numbers, cells)

    def whole_rows(self, numbers: Container[int]) -> Iterator[tuple[int, Any]]:
        with self._translating_errors():
            batches = self._batches(self._schema().names, 10_000)
            rows = (batch.slice(n, 1) for batch in batches for n in range(len(batch)))
            yield from ((n, row.to_pylist()[0]) for n, row in enumerate(rows, 1) if n in numbers)

    def _schema(self) -> pa.Schema:
        return self._table.schema

    def _batches(self, columns: list[str], size: int) -> Iterator[Any]:
        if isinstance(self._table, pa.Table):
            return iter(self._table.select(columns).to_batches(size))
        return self._table.to_batches(columns=columns, batch_size=size, use_threads=False)

    def _locate(self, name: str) -> tuple[str, ...] | None:
        """The keys that lead to a column, to an object of columns, or into a list or a map."""
        if name in self._columns:
            return self._columns[name][0]
        for leaf, (keys, kind) in self._columns.items():
            if pa.types.is_nested(kind) and name.startswith(f"{leaf}."):
                return *keys, *name.removeprefix(f"{leaf}.").split(".")
            if parents := [keys[:n] for n in range(len(keys)) if ".".join(keys[:n]) == name]:
                return parents[0] or None
        return None

    def _cells(self, name: str, batch: Any, keys: tuple[str, ...]) -> Cells:
        values, keys = batch[keys[0]], keys[1:]
        while keys and pa.types.is_struct(values.type):
            values, keys = pc.struct_field(values, [values.type.get_field_index(keys[0])]), keys[1:]
        if pa.types.is_dictionary(values.type):
            values = self._decoded(name, values)
        kind = values.type
        if pa.types.is_nested(kind) or isinstance(kind, pa.UuidType):
            listed = values.to_pylist(maps_as_pydicts="lossy")
            return cells_of(paths.FieldPath(keys).get_each(listed))
        if pa.types.is_timestamp(kind) and (kind.tz or name in self._instants):
            values = values.cast(pa.timestamp(kind.unit, "UTC"))
        elif pa.types.is_boolean(kind):
            values = pc.if_else(values, "True", "False")  # as in JSON Lines
        try:
            text = values.cast(pa.string())
        except pa.ArrowInvalid:
            raise SourceError(f"{self.path}: {name} holds bytes. Export it as text.") from None
        if pa.types.is_floating(kind):
            # A column of whole ids becomes one of floats in pandas, and 1e+11 is not that id.
            numbers = values.to_numpy(zero_copy_only=False).astype(np.float64)
            exact = MAX_EXACT_FLOAT if kind == pa.float64() else _MAX_EXACT_FLOAT32
            whole = (np.abs(numbers) <= exact) & (numbers == np.trunc(numbers))
            digits = pa.array(np.where(whole, numbers, 0).astype(np.int64)).cast(pa.string())
            text = pc.if_else(pa.array(whole), digits, text)
        return Cells.of(text, typed=pa.types.is_floating(kind) or pa.types.is_decimal(kind))

    def _decoded(self, name: str, values: Any) -> Any:
        """A small file can repeat one long text in any number of rows."""
        dictionary = values.dictionary
        if pa.types.is_string(dictionary.type):
            size = pc.sum(pc.binary_length(dictionary).take(values.indices)).as_py() or 0
            if size > ANY_UNPACKED_BYTES:
                raise SourceError(f"{self.path}: the values of {name} are far too long to be used.")
        elif pa.types.is_string_view(dictionary.type):
            dictionary = dictionary.cast(pa.string())
        return dictionary.take(values.indices)

    @contextmanager
    def _translating_errors(self) -> Iterator[None]:
        try:
            yield
        except (OSError, KeyError, pa.ArrowException) as error:
            raise SourceError(f"{self.path} cannot be read as {self.format}: {error}") from error


class ParquetReader(ArrowReader):
    """An `ArrowReader` of a Parquet file, of which it holds only a page at a time."""

    format = "Parquet"

    def __init__(self, source: PlainFile) -> None:
        super().__init__(source.path, source.file)
        metadata = pq.read_metadata(source.file)
        schema = metadata.schema
        leaves = map(schema.column, range(len(schema)))
        # Spark, Hive and Athena store instants in UTC so, but Arrow gives them no zone.
        self._instants = {each.path for each in leaves if each.physical_type == "INT96"}
        groups = map(metadata.row_group, range(metadata.num_row_groups))
        unpacked = sum(each.total_byte_size + each.num_rows for each in groups)
        require_usual_packing(source.path, source.file.stat().st_size, unpacked)

    def _schema(self) -> pa.Schema:
        return pq.read_schema(self._table)

    def _batches(self, columns: list[str], size: int) -> Iterator[Any]:
        texts = [f.name for f in self._schema() if f.name in columns and pa.types.is_string(f.type)]
        options: Any = {"buffer_size": 1 << 16, "pre_buffer": False, "read_dictionary": texts}
        with pq.ParquetFile(self._table, **options) as file:
            yield from file.iter_batches(size, columns=columns, use_threads=False)


def _leaf_fields(fields: Any, keys: tuple[str, ...] = ()) -> Iterator[tuple[str, Any]]:
    """Each column's dotted name, with the keys that lead to it and its type."""
    for field in fields:
        if pa.types.is_struct(field.type):
            yield from _leaf_fields(field.type, (*keys, field.name))
        else:
            yield ".".join([*keys, field.name]), ((*keys, field.name), field.type)
