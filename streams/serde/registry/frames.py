"""The frame that names a message's schema: a zero and the schema's id, or a one and its GUID."""

from collections.abc import Iterable

ID_FRAME_BYTES = 5
# Confluent's serialisers can put the frame in one of these headers, and not before the data.
KEY_HEADER, VALUE_HEADER = "__key_schema_id", "__value_schema_id"

_FRAME_BYTES = {b"\0": ID_FRAME_BYTES, b"\1": 17}


def frame_of(data: bytes) -> bytes:
    """The frame with which a key or a value begins, as no JSON does. Empty if it has none."""
    size = _FRAME_BYTES.get(data[:1], 0)
    return data[:size] if len(data) >= size else b""


def with_frame(
    data: bytes | None, headers: Iterable[tuple[str, bytes | None]], name: str = VALUE_HEADER
) -> bytes | None:
    """A key or a value, behind the frame in the header `name` if there is one."""
    return None if data is None else (dict(headers).get(name) or b"") + data
