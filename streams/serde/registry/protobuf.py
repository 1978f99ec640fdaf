"""Reads Protobuf by a schema from the registry: `.proto` text, or a serialised descriptor."""

import base64
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import suppress
from importlib import import_module
from pathlib import Path
from typing import Any

from google.protobuf import descriptor_pool, json_format, message_factory
from google.protobuf.descriptor_pb2 import FileDescriptorProto, FileDescriptorSet
from google.protobuf.message import Error

from ...errors import SchemaRegistryError
from ..messages import InvalidRecord
from .client import Reader

_ROOT = "deftstream/record.proto"
# A schema may import these without a reference, since every registry has them built in.
_BUILT_IN = {
    "google.protobuf": "any api descriptor duration empty field_mask source_context struct "
    "timestamp type wrappers",
    "google.type": "calendar_period color date datetime dayofweek decimal expr fraction interval "
    "latlng money month phone_number postal_address quaternion timeofday",
}
_CONFLUENTS = {
    "confluent/meta.proto": """syntax = "proto3"; package confluent;
        import "google/protobuf/descriptor.proto";
        message Meta { string doc = 1; map<string, string> params = 2; repeated string tags = 3; }
        extend google.protobuf.FileOptions { Meta file_meta = 1088; }
        extend google.protobuf.MessageOptions { Meta message_meta = 1088; }
        extend google.protobuf.FieldOptions { Meta field_meta = 1088; }
        extend google.protobuf.EnumOptions { Meta enum_meta = 1088; }
        extend google.protobuf.EnumValueOptions { Meta enum_value_meta = 1088; }""",
    "confluent/type/decimal.proto": """syntax = "proto3"; package confluent.type;
        message Decimal { bytes value = 1; uint32 precision = 2; int32 scale = 3; }""",
}


def protobuf_reader(schema: str, references: dict[str, str]) -> Reader:
    """The reader of a schema, or ValueError. Fields have the names that the schema gives them."""
    pool = descriptor_pool.DescriptorPool()
    files = _compile(_CONFLUENTS | references | {_ROOT: schema})
    try:
        for file in files:
            pool.Add(file)
    except TypeError as error:
        raise ValueError(str(error)) from None
    classes: dict[tuple[int, ...], Any] = {}

    def class_at(indexes: tuple[int, ...]) -> Any:
        if indexes not in classes:
            names, declared = [files[-1].package], files[-1].message_type
            for index in indexes:
                names.append(declared[index].name)
                declared = declared[index].nested_type
            descriptor = pool.FindMessageTypeByName(".".join(filter(None, names)))
            classes[indexes] = message_factory.GetMessageClass(descriptor)
        return classes[indexes]

    def read(data: bytes) -> Any:
        try:
            indexes, body = _split_indexes(data)
            return json_format.MessageToDict(
                class_at(indexes).FromString(body),
                always_print_fields_with_no_presence=True,
                preserving_proto_field_name=True,
                descriptor_pool=pool,
            )
        except (Error, json_format.Error, LookupError, ValueError, TypeError) as error:
            detail = f"it does not fit its Protobuf schema ({type(error).__name__}: {error})"
            raise InvalidRecord("invalid_encoding", detail) from None

    return read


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


def _compile(schemas: dict[str, str]) -> list[Any]:
    """The descriptor of `_ROOT`, after those of all that it imports."""
    known = {each.name: each for each in _built_in()}
    with tempfile.TemporaryDirectory(prefix="deftstream-") as scratch:
        sources = Path(scratch, "sources").resolve()
        for name, schema in schemas.items():
            if descriptor := _as_descriptor(schema):
                descriptor.name, known[name] = name, descriptor
                continue
            if sources not in (file := (sources / name).resolve()).parents:
                raise ValueError(f"it imports {name!r}, which is no relative path")
            known.pop(name, None)
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_text(schema, "utf-8")
        Path(scratch, "known").write_bytes(
            FileDescriptorSet(file=known.values()).SerializeToString()
        )
        options = ["-Isources", "--descriptor_set_in=known", "--include_imports", "-oall"]
        command = [sys.executable, "-m", "grpc_tools.protoc", *options, _ROOT]
        done = subprocess.run(command, cwd=scratch, capture_output=True, text=True)
        if (
            done.returncode == 1
            and "Traceback" not in done.stderr
            and "No module" not in done.stderr
        ):
            raise ValueError(done.stderr.strip().rpartition("\n")[2])
        if done.returncode:  # which is this machine's fault, and not the schema's
            raise SchemaRegistryError(f"protoc cannot be run: {done.stderr.strip()[-300:]}")
        return list(FileDescriptorSet.FromString(Path(scratch, "all").read_bytes()).file)


def _as_descriptor(schema: str) -> Any:
    with suppress(ValueError, Error):
        return FileDescriptorProto.FromString(base64.b64decode(schema, validate=True))
    return None


def _built_in() -> Iterator[Any]:
    for package, names in _BUILT_IN.items():
        for name in names.split():
            file = import_module(f"{package}.{name}_pb2").DESCRIPTOR
            yield FileDescriptorProto.FromString(file.serialized_pb)
