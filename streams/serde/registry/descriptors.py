"""Builds Protobuf's descriptors from what a registry gives: serialised ones, or `.proto` text."""

import base64
import re
import subprocess
import sys
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import suppress
from importlib import import_module
from pathlib import Path
from typing import Any

from google.protobuf.descriptor_pb2 import FileDescriptorProto, FileDescriptorSet
from google.protobuf.descriptor_pool import DescriptorPool
from google.protobuf.message import Error

from ...errors import SchemaRegistryError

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
