"""Reads the formats whose rows are nested records, as messages are: JSON Lines and Avro."""

from collections.abc import Callable, Container, Iterator, Sequence
from dataclasses import replace
from decimal import Decimal
from types import NoneType
from typing import Any

import pyarrow as pa

from ..errors import SourceError
from ..records.limits import MAX_NESTING, nests_too_deep
from ..serde.json_records import parse_json
from ..serde.paths import ABSENT, Path
from ..serde.values.wrappers import as_text, unwrapped
from .limits import require_few_columns
from .table_reader import Cells, RowReader
from .text_lines import TextLines
from .unpacking import PlainFile


class NestedReader(RowReader):
    """A `TableReader` of records. Any record may add a key, so the names take a full pass."""

    def __init__(self) -> None:
        names: dict[str, None] = {}
        for _, record in self._records():
            if type(record) is dict:
                names |= dict.fromkeys(_leaves(record))
                require_few_columns(self.path, len(names))
        self._set_names(list(names))
        if not names:
            number, problem = next(self._records(), (0, None))
            cause = f", row {number} {problem}" if type(problem) is str else " holds no fields."
            raise SourceError(f"{self.path}{cause}")

    def has_path(self, name: str) -> bool:
        path = Path.of(name)
        related = any(
            f"{a}.".startswith(f"{b}.") for n in self.names for a, b in ((name, n), (n, name))
        )
        records = (record for _, record in self._records())
        return related and "+" not in name and any(path.find(r) is not ABSENT for r in records)

    def _picker(self, names: Sequence[str]) -> Callable[[Any], Sequence[Any]]:
        paths = list(map(Path.of, names))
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


def _leaves(record: dict[str, Any], prefix: str = "") -> Iterator[str]:
    for key, value in record.items():
        if type(value) is dict and unwrapped(value) is value:
            yield from _leaves(value, f"{prefix}{key}.")
        else:
            yield prefix + key
