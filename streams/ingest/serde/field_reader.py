"""Reads chosen fields of many JSON messages at once.

A `ColumnReader` has the first try. Neither reports errors: whatever they pass over is parsed whole,
one message at a time.
"""

from collections.abc import Callable, Collection, Mapping, Sequence
from functools import reduce
from itertools import compress, pairwise, repeat
from operator import attrgetter, is_not
from typing import Any, NamedTuple

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.json as arrow_json
from numpy.typing import NDArray

from ...records import MAX_FEATURES, MAX_NESTING, ValueColumn, nests_too_deep
from ..values import MAX_EXACT_FLOAT, Values
from .mapping import FieldPath

# `ColumnReader` is the fast path: it uses Arrow's JSON reader, which makes no Python objects. It
# serves messages that are alike, with one type in each field, and declines any others. Whatever
# Arrow might read otherwise than msgspec does is declined too, so batching never changes a result.

Keys = tuple[str, ...]

_SAMPLED = 8  # messages, from which the fields' types are taken
# Arrow takes NaN and Infinity for numbers. It also cuts its input into blocks at line breaks, and
# crashes on a block that begins with `null`.
_UNSAFE = r"[-:,\[\s](NaN|Inf)|[\r\n]"
_EMPTY, _NEWLINE = (pa.scalar(each, pa.large_binary()) for each in (b"", b"\n"))


class ColumnReader:
    """Reads the values at some paths, each of which must be a plain run of keys.

    Args:
        paths: Those whose values are wanted.
        required: Those of them without a value at which a message is passed over.
        numeric: Those of them at which 1 and 1.0 mean the same.
        foreign: Other keys. It declines if a message has a value at one.
        max_bytes: The size of a message past which it declines.
    """

    def __init__(
        self,
        paths: Sequence[FieldPath],
        required: Collection[FieldPath],
        numeric: Collection[FieldPath],
        foreign: Collection[Keys],
        max_bytes: int,
    ) -> None:
        self._paths, self._required, self._numeric = paths, required, numeric
        self._foreign, self._max_bytes = dict.fromkeys(foreign, pa.null()), max_bytes

    def read(self, messages: ValueColumn) -> tuple[NDArray[np.int64], list[Any]] | None:
        """The positions of the messages that it has read, and an array for each path; or None."""
        if (lines := self._as_lines(messages.array)) is None:
            return None
        try:
            messages.array.cast(pa.large_string())  # fails unless all of it is UTF-8
            schema = pa.schema(_fields(self._foreign | self._types_in(messages[:_SAMPLED])))
            rows = arrow_json.read_json(
                pa.BufferReader(lines),  # type: ignore[arg-type]
                arrow_json.ReadOptions(use_threads=False),
                arrow_json.ParseOptions(explicit_schema=schema, unexpected_field_behavior="ignore"),
            )
            rows.validate(full=True)  # an escape can still spell half a surrogate pair
        except (pa.ArrowException, msgspec.DecodeError):
            return None
        found = {
            path: reduce(_member, path.keys[1:], rows[path.keys[0]].combine_chunks())
            for path in self._paths
        }
        if len(rows) != len(messages) or any(map(_may_be_rounded, found.values())):
            return None
        is_whole = np.ones(len(rows), bool)
        for path in self._required:
            is_whole &= np.asarray(found[path].is_valid())
        positions, columns = np.flatnonzero(is_whole), [found[path] for path in self._paths]
        return positions, columns if is_whole.all() else [each.take(positions) for each in columns]

    def _as_lines(self, messages: Any) -> pa.Buffer | None:
        """The messages, a line each, if each is within the limits and has an object's braces.

        No object can then run on into the next message. So if there are as many objects as
        messages, each message is one.
        """
        is_braced = pc.and_(pc.starts_with(messages, "{"), pc.ends_with(messages, "}"))
        if messages.null_count or not pc.all(is_braced).as_py():
            return None
        if (longest := pc.max(pc.binary_length(messages)).as_py()) > self._max_bytes:
            return None
        if longest > 2 * MAX_NESTING:
            brackets = pc.add(*(pc.count_substring(messages, each) for each in "[{"))
            if pc.max(brackets).as_py() > MAX_NESTING:
                return None
        if pc.any(pc.match_substring_regex(messages, _UNSAFE)).as_py():
            return None
        joined = pc.call_function("binary_join_element_wise", [messages, _EMPTY, _NEWLINE])
        _, starts, data = joined.buffers()
        return data[: np.frombuffer(starts, np.int64)[len(joined)]]

    def _types_in(self, sample: Sequence[Any]) -> dict[Keys, Any]:
        """The Arrow type for each path. A value of any other makes the reading fail."""
        records, types = list(map(msgspec.json.decode, sample)), {}
        for path in self._paths:
            kinds = set(map(type, path.get_each(records)))
            if str not in kinds and path in self._numeric:
                types[path.keys] = pa.float64()
            else:
                types[path.keys] = pa.int64() if int in kinds else pa.string()
        return types


def _fields(types: Mapping[Keys, Any]) -> list[Any]:
    """The fields of a schema, with a struct wherever several keys lead to a type."""
    fields = []
    for key in dict.fromkeys(keys[0] for keys in types):
        within = {keys[1:]: kind for keys, kind in types.items() if keys[0] == key}
        fields.append(pa.field(key, within[()] if () in within else pa.struct(_fields(within))))
    return fields


def _member(structs: Any, key: str) -> Any:
    return pc.struct_field(structs, [key])


def _may_be_rounded(column: Any) -> bool:
    """Whether it has a float so large that it may have been written as another whole number."""
    return column.type == pa.float64() and (pc.max(pc.abs(column)).as_py() or 0) >= MAX_EXACT_FLOAT


_MAX_FAST_BYTES = 4 * MAX_FEATURES  # bytes, too few to break a limit of size
_FEW_MESSAGES = 2_000  # for which Arrow's reader takes longer to start than it saves


class _Member(NamedTuple):
    """The keys that lead to a value, its type, and whether a message must have it."""

    keys: tuple[str, ...]
    kind: Any
    required: bool = False


class FieldReader:
    """Reads the values at some paths.

    Args:
        paths: Those whose values are wanted.
        required: Those of them without which a message is passed over.
        numeric: Those of them at which 1 and 1.0 mean the same.
        shunned: Keys at the top level. A message with a value at one is passed over.
    """

    def __init__(
        self,
        paths: Sequence[FieldPath],
        required: Sequence[FieldPath],
        numeric: Collection[FieldPath],
        shunned: Collection[str] = (),
    ) -> None:
        members = {path.keys: _Member(path.keys, Any, path in required) for path in paths}
        # A message with a key such as "a.b", or with Kafka Connect's schema, is passed over.
        dotted = {spelling for path in paths for spelling in _with_dots(path.keys)}
        for keys in dotted | {(key,) for key in shunned}:
            members.setdefault(keys, _Member(keys, None))
        members.setdefault(("schema",), _Member(("schema",), str | int | None))
        self._getters = [attrgetter(".".join(map(_attribute, path.keys))) for path in paths]
        foreign = members.keys() - {path.keys for path in paths}
        self._columns = ColumnReader(paths, required, numeric, foreign, _MAX_FAST_BYTES)
        self._parse: Callable[[Any], Any] | None = None
        nested = any(b[: len(a)] == a for a, b in pairwise(sorted(members)))
        special = any(len(path.parts) > 1 or path.keys[0].startswith("$") for path in paths)
        unnameable = any(
            not key.isprintable() or set(key) & set('"\\') for k in members for key in k
        )
        if not (nested or special or unnameable):
            self._parse = msgspec.json.Decoder(_struct(list(members.values()), 0)).decode

    def read(self, values: Sequence[bytes | None]) -> tuple[NDArray[np.int64], list[Values]]:
        """The positions of the messages that it can read, and the values at each path."""
        if self._parse is None:
            return np.empty(0, np.int64), [[] for _ in self._getters]
        if len(values) > _FEW_MESSAGES and (found := self._columns.read(ValueColumn.of(values))):
            return found
        values = list(values)
        if not all(values) or max(map(len, filter(None, values)), default=0) > 2 * MAX_NESTING:
            values = [
                v if v and len(v) <= _MAX_FAST_BYTES and not nests_too_deep(v) else b""
                for v in values
            ]
        messages, parsing = [], map(self._parse, values)
        while len(messages) < len(values):
            try:
                messages.extend(parsing)  # which keeps what it had before an error, and can go on
            except (msgspec.DecodeError, UnicodeDecodeError):
                messages.append(None)
        parsed = bytes(map(is_not, messages, repeat(None)))
        messages = list(compress(messages, parsed))
        positions = np.flatnonzero(np.frombuffer(parsed, np.bool_))
        return positions, [list(map(getter, messages)) for getter in self._getters]


def _with_dots(keys: tuple[str, ...]) -> list[tuple[str, ...]]:
    return [
        (*keys[:start], ".".join(keys[start:stop]))
        for start in range(len(keys))
        for stop in range(start + 2, len(keys) + 1)
    ]


def _struct(members: Sequence[_Member], depth: int) -> Any:
    fields, keys = [], dict.fromkeys(each.keys[depth] for each in members)
    for key in keys:
        within = [each for each in members if each.keys[depth] == key]
        is_leaf = len(within[0].keys) == depth + 1
        kind = within[0].kind if is_leaf else _struct(within, depth + 1)
        if any(each.required for each in within):
            fields.append((_attribute(key), kind))
        else:
            fields.append((_attribute(key), kind, None if is_leaf else kind()))
    rename = {_attribute(key): key for key in keys}
    return msgspec.defstruct("Form", fields, rename=rename, kw_only=True, frozen=True, gc=False)


def _attribute(key: str) -> str:
    return f"key_{key.encode().hex()}"
