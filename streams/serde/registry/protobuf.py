"""Reads Protobuf by a schema from the registry, to the plain values of its JSON form."""

from functools import cache
from typing import Any

from google.protobuf import json_format, message_factory
from google.protobuf.message import Error

from ..messages import InvalidRecord
from .client import Reader
from .descriptors import declares_map_entries, file_descriptor

_ERRORS = (Error, json_format.Error, LookupError, ValueError, TypeError)


def protobuf_reader(schema: str, references: dict[str, str], registered: str) -> Reader:
    """The reader of a schema, or ValueError. Fields have the names that the schema gives them.

    Args:
        schema: As `.proto` text or as a serialised descriptor, like each of the `references`.
        registered: The same schema in the form in which it was registered.
    """
    file = file_descriptor(schema, references)
    printer = _Printer(
        preserving_proto_field_name=True,
        descriptor_pool=file.pool,
        always_print_fields_with_no_presence=True,
    )
    # Java numbers the messages that the registered schema declares, so it skips the entry that a
    # `map<>` implies. Python's serialiser counts it.
    countings = (True, False) if declares_map_entries(registered) else (False, True)

    @cache
    def classes_at(indexes: tuple[int, ...]) -> list[Any]:
        """The one or two messages that some indexes can mean, the likelier first."""
        found = (_message_at(file, indexes, counts_entries=each) for each in countings)
        if not (messages := dict.fromkeys(filter(None, found))):
            raise ValueError(f"the schema has no message at the indexes {list(indexes)}")
        return list(map(message_factory.GetMessageClass, messages))

    def read(data: bytes) -> Any:
        try:
            indexes, body = _split_indexes(data)
            likelier, *others = classes_at(indexes)
            if others and not _fits(likelier, body) and _fits(others[0], body):
                likelier = others[0]
            return printer.plain(likelier.FromString(body))
        except _ERRORS as error:
            detail = f"it does not fit its Protobuf schema ({type(error).__name__}: {error})"
            raise InvalidRecord("invalid_encoding", detail) from None

    return read


class _Printer(json_format._Printer):  # pyright: ignore[reportAttributeAccessIssue]
    """`MessageToDict`, except that a part with no JSON form does not fail the whole message.

    An `Any` of an unknown type, or a time beyond the year 9999, is left as an object of its
    fields. That is refused only where the mapping wants one value.
    """

    def _MessageToJsonObject(self, message: Any) -> Any:
        try:
            return super()._MessageToJsonObject(message)
        except _ERRORS:
            return self._RegularMessageToJsonObject(message, {})

    def _ValueMessageToJsonObject(self, message: Any) -> Any:
        if message.HasField("number_value"):  # the library refuses NaN and infinity here
            return message.number_value
        return super()._ValueMessageToJsonObject(message)

    plain = _MessageToJsonObject


def _message_at(file: Any, indexes: tuple[int, ...], *, counts_entries: bool) -> Any:
    """The descriptor at these positions, or None. A map's entry is never sent by itself."""
    message, declared = None, list(file.message_types_by_name.values())
    for index in indexes:
        declared = [each for each in declared if counts_entries or not each.GetOptions().map_entry]
        if index >= len(declared) or (message := declared[index]).GetOptions().map_entry:
            return None
        declared = message.nested_types
    return message


def _fits(kind: Any, body: bytes) -> bool:
    """Whether bytes can be read as a message of this class, with no field left over."""
    try:
        size = (message := kind.FromString(body)).ByteSize()
    except Error:
        return False
    message.DiscardUnknownFields()
    return message.ByteSize() == size


def _split_indexes(data: bytes) -> tuple[tuple[int, ...], bytes]:
    """Which of the schema's messages this is, by its position at each depth, and its bytes."""
    position = 0

    def next_number() -> int:  # a zigzag varint, which is never negative here
        nonlocal position
        value = 0
        for shift in (0, 7, 14):
            byte, position = data[position], position + 1
            value |= (byte & 0x7F) << shift
            if byte < 0x80 and value % 2 == 0:
                return value // 2
        raise ValueError("its message indexes are not valid")

    indexes = tuple(next_number() for _ in range(next_number()))
    return indexes or (0,), data[position:]
