"""Encodes a table's rows as JSON a column at a time, in the same bytes as msgspec would."""

from itertools import groupby
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

_BATCH_ROWS = 1 << 15  # whose text, even with the longest ids, fits one Arrow array

_encode = msgspec.json.Encoder().encode


def as_objects(rows: pa.Table, first: str) -> pa.Array:
    """Encode each row as a JSON object, without its nulls and with timestamps in UTC.

    Args:
        rows: The table.
        first: The JSON text of a member that starts every object, such as `"v":1`.
    """
    objects = [pa.array([], pa.large_binary())]
    for batch in filter(len, rows.combine_chunks().to_batches(_BATCH_ROWS)):
        pieces = ["{", first, *(p for n in rows.column_names for p in _member(n, batch[n])), "}"]
        # A piece costs the same for each row whether it varies or not, so constants are joined.
        fewer = [
            piece
            for is_text, run in groupby(pieces, key=lambda piece: isinstance(piece, str))
            for piece in (["".join(run)] if is_text else run)
        ]
        texts = _join(fewer).cast(pa.large_binary())
        objects.append(pa.repeat(texts, len(batch)) if len(fewer) == 1 else texts)
    return pa.concat_arrays(objects)


def _join(pieces: list[Any]) -> Any:
    return pc.call_function("binary_join_element_wise", [*pieces, ""])


def _member(name: str, column: Any) -> list[Any]:
    if column.null_count == len(column):
        return []
    pieces = [f',"{name}":', *_value(column)]
    if column.null_count:
        return [pc.if_else(column.is_valid(), _join(pieces), "")]
    return pieces


def _value(column: Any) -> list[Any]:
    kind = column.type
    if pa.types.is_timestamp(kind):
        return ['"', pc.binary_replace_slice(column.cast(pa.string()), 10, 11, "T"), 'Z"']
    bits = column.view(pa.int64()) if kind == pa.float64() else column  # −0 equals 0
    if bits[1:] == bits[:-1]:
        return [_encode(column[0].as_py()).decode()]
    if pa.types.is_floating(kind):
        listed = pa.array([_encode(column.to_pylist())[1:-1]], pa.string())
        return [pc.list_flatten(pc.split_pattern(listed, ","))]
    if pa.types.is_integer(kind) or pa.types.is_boolean(kind):
        return [column.cast(pa.string())]
    if pa.types.is_string(kind) and not _needs_escapes(column):
        return ['"', column, '"']
    return [pa.array(list(map(_encode, column.to_pylist())), pa.string())]


def _needs_escapes(strings: Any) -> bool:
    _, offsets, data = strings.buffers()
    first, last = np.frombuffer(offsets, np.int32)[[strings.offset, strings.offset + len(strings)]]
    text = np.frombuffer(data, np.uint8)[first:last]
    return bool(((text < ord(" ")) | (text == ord('"')) | (text == ord("\\"))).any())
