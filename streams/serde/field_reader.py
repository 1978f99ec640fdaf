"""The fast way to chosen fields of many JSON messages: a msgspec type built for their paths.

A `ColumnReader` has the first try. Neither reports errors: whatever they pass over is parsed whole,
one message at a time.
"""

from collections.abc import Callable, Collection, Sequence
from itertools import compress, pairwise, repeat
from operator import attrgetter, is_not
from typing import Any, NamedTuple

import msgspec
import numpy as np
from numpy.typing import NDArray

from ..records.limits import MAX_FEATURES, MAX_NESTING, nests_too_deep
from .column_reader import ColumnReader
from .messages import ValueColumn
from .paths import Path
from .values.parser import Values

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
        paths: Sequence[Path],
        required: Sequence[Path],
        numeric: Collection[Path],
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
