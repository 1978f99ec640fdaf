"""The Arrow schemas of decoded input records, their size limits, and helpers for such tables.

Times are ticks. Each limit is far above what real records need.
"""

import re
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

MAX_RECORD_BYTES = 1 << 20
MAX_NESTING = 200
MAX_ID_LENGTH = 512
MAX_FEATURES = 10_000
# Sums of such numbers still fit the float32 in which history and the model compute.
MAX_MAGNITUDE = 1e30

_ESCAPE = re.compile(rb"\\.", re.S)


def nests_too_deep(json: bytes) -> bool:
    """Whether JSON nests beyond `MAX_NESTING`.

    Brackets are counted without parsing, since deep nesting could overflow a parser's stack.
    """
    if json.count(b"[") + json.count(b"{") <= MAX_NESTING:
        return False
    # With the escapes gone, the pieces between quotes are outside and inside strings in turn.
    pieces = _ESCAPE.sub(b"", json).split(b'"')
    outside_strings = b"".join(pieces[::2])
    characters = np.frombuffer(outside_strings, np.uint8)
    steps = np.isin(characters, list(b"[{")).astype(np.int32) - np.isin(characters, list(b"]}"))
    return bool(steps.cumsum().max(initial=0) > MAX_NESTING)


Input = Literal["edges", "nodes", "labels"]
INPUTS: tuple[Input, ...] = ("edges", "nodes", "labels")
# The side inputs describe the edges and their accounts. Every shard reads them whole, and they move
# no watermark.
SIDE_INPUTS: tuple[Input, ...] = ("nodes", "labels")

_FEATURES = [("numbers", pa.list_(pa.float32())), ("categories", pa.list_(pa.string()))]
_ORIGIN = [("partition", pa.int32()), ("offset", pa.int64())]
# A null `status` reads as completed. The other two are null unless `amount` has been converted.
PAYMENT_DETAILS = {
    "status": pa.string(),
    "original_amount": pa.float64(),
    "original_currency": pa.string(),
}

SCHEMAS: dict[Input, pa.Schema] = {
    "edges": pa.schema(
        [
            ("id", pa.string()),
            ("src", pa.string()),
            ("dst", pa.string()),
            ("time", pa.int64()),
            ("amount", pa.float64()),
            *_FEATURES,
            ("links", pa.list_(pa.string())),
            *PAYMENT_DETAILS.items(),
            *_ORIGIN,
        ]
    ),
    "nodes": pa.schema([("id", pa.string()), ("time", pa.int64()), *_FEATURES, *_ORIGIN]),
    "labels": pa.schema(
        [
            ("kind", pa.string()),
            ("id", pa.string()),
            ("label", pa.int8()),
            ("known_at", pa.int64()),
            # Why a null label is no withdrawal: its case is "open", or it is "unknown".
            ("undecided", pa.string()),
            # True if `known_at` is only assumed, so that the label must stay out of history.
            ("undated", pa.bool_()),
            *_ORIGIN,
        ]
    ),
}
TIME_COLUMN: dict[Input, str] = {"edges": "time", "nodes": "time", "labels": "known_at"}


@dataclass(frozen=True, slots=True)
class FeatureNames:
    """The names of the items in the list columns `numbers`, `categories` and `links`, in order.

    Only edges have links.

    Attributes:
        looked_up: How many of the last numbers, and of the last categories, are from a table of
            accounts.
    """

    numbers: tuple[str, ...] = ()
    categories: tuple[str, ...] = ()
    links: tuple[str, ...] = ()
    looked_up: tuple[int, int] = (0, 0)

    @property
    def own(self) -> "FeatureNames":
        """Those that a record brings with it."""
        numbers, categories = (
            names[: len(names) - count]
            for names, count in zip((self.numbers, self.categories), self.looked_up, strict=True)
        )
        return FeatureNames(numbers, categories, self.links)


def build(kind: Input, /, **columns: Any) -> pa.Table:
    """Build a table with an input's schema from some of its columns.

    By default `partition` is 0, `offset` is the row's number, the lists of features and links are
    empty, and any other column is null.
    """
    rows = len(columns["id"])
    no_features = in_rows(pa.nulls(0), rows, 0)
    columns = {
        "partition": np.zeros(rows, np.int32),
        "offset": np.arange(rows),
        "numbers": no_features,
        "categories": no_features,
        "links": no_features,
        **columns,
    }
    schema = SCHEMAS[kind]
    arrays = [_array(columns.get(field.name, pa.nulls(rows)), field.type) for field in schema]
    return pa.Table.from_arrays(arrays, schema=schema)


def _array(values: Any, dtype: pa.DataType) -> Any:
    if isinstance(values, list):
        return pa.array(values, dtype)
    values = pa.array(values) if isinstance(values, np.ndarray) else values
    return values if values.type == dtype else values.cast(dtype)


def array(table: pa.Table, name: str) -> NDArray[Any]:
    """One column as NumPy. A null number becomes NaN."""
    return table[name].to_numpy()


def id_bytes(table: pa.Table) -> pa.Array:
    """The ids as Kafka keys."""
    return table["id"].cast(pa.large_binary()).combine_chunks()


def in_rows(flat: pa.Array, rows: int, width: int) -> pa.Array:
    """Turn a flat array of `rows × width` values, in row-major order, into a column of lists."""
    starts: Any = np.arange(rows + 1, dtype=np.int32) * width
    return pa.ListArray.from_arrays(starts, flat)


def by_row(arrays: list[Any]) -> pa.Array:
    """Turn one or more columns of one type into a column of lists."""
    rows, width = len(arrays[0]), len(arrays)
    order = np.arange(width * rows).reshape(width, rows).T.ravel()
    return in_rows(pa.concat_arrays(arrays).take(order), rows, width)


def to_lists(matrix: NDArray[Any]) -> pa.Array:
    """Turn a matrix into a `numbers` column."""
    return in_rows(pa.array(matrix.ravel(), pa.float32()), *matrix.shape)


def to_matrix(table: pa.Table, width: int) -> NDArray[np.float32]:
    """Turn a table's `numbers` column into a matrix, with NaN where a feature is missing."""
    flat = pc.list_flatten(table["numbers"]).to_numpy()
    return flat.astype(np.float32, copy=False).reshape(len(table), width)
