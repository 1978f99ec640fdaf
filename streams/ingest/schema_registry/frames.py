"""The frame that names a message's schema: a zero and the schema's id, or a one and its GUID."""

from collections.abc import Iterable

ID_FRAME_BYTES, _GUID_FRAME_BYTES = 5, 17
# Confluent's serialisers can put the frame in one of these headers, and not before the data.
KEY_HEADER, VALUE_HEADER = "__key_schema_id", "__value_schema_id"


def frame_of(data: bytes) -> bytes:
    """The frame with which a key or a value begins, as no JSON does. Empty if it has none."""
    if not data or data[0] > 1:
        return b""
    size = _GUID_FRAME_BYTES if data[0] else ID_FRAME_BYTES
    return data[:size] if len(data) >= size else b""


def with_frame(
    data: bytes | None, headers: Iterable[tuple[str, bytes | None]], name: str = VALUE_HEADER
) -> bytes | None:
    """A key or a value, behind the frame in the header `name` if there is one."""
    return None if data is None else (dict(headers).get(name) or b"") + data
