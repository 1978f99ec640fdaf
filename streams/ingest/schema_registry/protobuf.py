"""Reads Protobuf by a registry's schema, serialised or as `.proto` text, to plain JSON values."""

import base64
import re
import subprocess
import sys
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import Any

from google.protobuf import json_format, message_factory
from google.protobuf.descriptor_pb2 import FileDescriptorProto, FileDescriptorSet
from google.protobuf.descriptor_pool import DescriptorPool
from google.protobuf.message import Error

from ...errors import SchemaRegistryError
from ...records import InvalidRecord
from .client import Reader

_ROOT = "deftstream/record.proto"
# A schema may import these without a reference, since every registry has them built in.
_BUILT_IN = {
    "google.protobuf": "any api descriptor duration empty field_mask source_context struct "
    "timestamp type wrappers",
    "google.type": "calendar_period color date datetime dayofweek decimal expr fraction interval "
    "latlng money month phone_number postal_address quaternion timeofday",
    "confluent_kafka.schema_registry.confluent": "meta types.decimal",
}
# Java's serialiser writes a map out as a message with this option, which protoc refuses. So the
# option passes through protoc as a reserved name.
_MAP_ENTRY = re.compile(r"\boption\s+map_entry\s*=\s*true\s*;")
_MAP_ENTRY_MARK = "deftstream_map_entry"


def file_descriptor(schema: str, references: dict[str, str]) -> Any:
    """A schema's descriptor, in a pool of its own with all that it imports. Or ValueError."""
    files, texts = {each.name: each for each in _built_in()}, {}
    for name, each in (references | {_ROOT: schema}).items():
        if name in files:
            continue
        if file := _deserialised(each):
            file.name, files[name] = name, file
        else:
            texts[name] = each
    if texts:  # from a registry that serialises nothing, such as Apicurio's
        files |= {each.name: each for each in _compile(texts, files.values())}
    pool, added = DescriptorPool(), set()

    def add(name: str) -> None:
        if name not in files:
            raise ValueError(f"it imports {name}, which is not among its references")
        if name not in added:
            added.add(name)
            for imported in files[name].dependency:
                add(imported)
            pool.Add(files[name])

    try:
        add(_ROOT)
    except TypeError as error:
        raise ValueError(str(error)) from None
    return pool.FindFileByName(_ROOT)


def declares_map_entries(schema: str) -> bool:
    """Whether a schema has its maps' entries as messages of their own, and not as `map<>`."""
    return bool(_MAP_ENTRY.search(schema) or _deserialised(schema))


def _compile(texts: dict[str, str], known: Iterable[Any]) -> list[Any]:
    with tempfile.TemporaryDirectory(prefix="deftstream-") as scratch:
        sources = Path(scratch, "sources").resolve()
        for name, text in texts.items():
            if sources not in (file := (sources / name).resolve()).parents:
                raise ValueError(f"it imports {name!r}, which is no relative path")
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_text(_MAP_ENTRY.sub(f'reserved "{_MAP_ENTRY_MARK}";', text), "utf-8")
        Path(scratch, "known").write_bytes(FileDescriptorSet(file=known).SerializeToString())
        options = ["-Isources", "--descriptor_set_in=known", "-oall"]
        inputs = [f"sources/{name}" for name in texts]
        command = [sys.executable, "-m", "grpc_tools.protoc", *options, *inputs]
        done = subprocess.run(command, cwd=scratch, capture_output=True, text=True)
        if (
            done.returncode == 1
            and "Traceback" not in done.stderr
            and "No module" not in done.stderr
        ):
            raise ValueError(done.stderr.strip().rpartition("\n")[2])
        if done.returncode:  # which is this machine's fault, and not the schema's
            raise SchemaRegistryError(f"protoc cannot be run: {done.stderr.strip()[-300:]}")
        files = list(FileDescriptorSet.FromString(Path(scratch, "all").read_bytes()).file)
    for each in files:
        _restore_map_entries(each.message_type)
    return files


def _restore_map_entries(messages: Iterable[Any]) -> None:
    for message in messages:
        if _MAP_ENTRY_MARK in message.reserved_name:
            message.options.map_entry = True
        _restore_map_entries(message.nested_type)


def _deserialised(schema: str) -> Any:
    with suppress(ValueError, Error):
        return FileDescriptorProto.FromString(base64.b64decode(schema, validate=True))
    return None


def _built_in() -> Iterator[Any]:
    for package, names in _BUILT_IN.items():
        for name in names.split():
            file = import_module(f"{package}.{name}_pb2").DESCRIPTOR
            yield FileDescriptorProto.FromString(file.serialized_pb)
    yield FileDescriptorProto(  # Java's name for the file of Confluent's decimal
        name="confluent/type/decimal.proto",
        dependency=["confluent/types/decimal.proto"],
        public_dependency=[0],
    )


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
