"""Reads chosen fields from many JSON messages, with a msgspec type built for their paths."""

from collections.abc import Callable, Sequence
from functools import lru_cache
from itertools import compress, pairwise, repeat
from operator import attrgetter, is_not
from typing import Any, NamedTuple

import msgspec
import numpy as np
from numpy.typing import NDArray

from ..records.limits import MAX_FEATURES, MAX_NESTING, nests_too_deep

Path = tuple[str, ...]

_MAX_FAST_BYTES = 4 * MAX_FEATURES  # bytes, too few to break a limit of size


class Field(NamedTuple):
    """A field to read: the keys that lead to it, its type, and whether a message must have it."""

    path: Path
    kind: Any
    required: bool = False


def read_fields(
    values: Sequence[bytes | None], fields: tuple[Field, ...], checked: tuple[Field, ...] = ()
) -> tuple[NDArray[np.int64], list[list[Any]]]:
    """Parse messages, passing over those that are invalid or unusually large.

    If one field's path lies within another's, every message is passed over.

    Args:
        values: The messages.
        fields: The fields to return.
        checked: Further fields, whose types are only checked.

    Returns:
        The positions of the valid messages, and a list of values for each of `fields`.
    """
    if (parser := _parser(fields, checked)) is None:
        return np.empty(0, np.int64), [[] for _ in fields]
    parse, getters = parser
    if not all(values) or max(map(len, filter(None, values)), default=0) > 2 * MAX_NESTING:
        values = [
            v if v and len(v) <= _MAX_FAST_BYTES and not nests_too_deep(v) else b"" for v in values
        ]

    messages, parsing = [], map(parse, values)
    while len(messages) < len(values):
        try:
            messages.extend(parsing)  # which keeps what it had before an error, and can go on
        except (msgspec.DecodeError, UnicodeDecodeError):
            messages.append(None)
    parsed = bytes(map(is_not, messages, repeat(None)))
    messages = list(compress(messages, parsed))
    positions = np.flatnonzero(np.frombuffer(parsed, np.bool_))
    return positions, [list(map(getter, messages)) for getter in getters]


@lru_cache(maxsize=8)
def _parser(
    fields: tuple[Field, ...], checked: tuple[Field, ...]
) -> tuple[Callable[[Any], Any], list[Callable[[Any], Any]]] | None:
    paths = sorted(each.path for each in fields + checked)
    if any(b[: len(a)] == a for a, b in pairwise(paths)):
        return None
    try:
        parse = msgspec.json.Decoder(_struct(fields + checked, 0)).decode
    except ValueError:  # a key with a quote or a backslash
        return None
    return parse, [attrgetter(".".join(map(_attribute, each.path))) for each in fields]


def _struct(fields: Sequence[Field], depth: int) -> Any:
    members, keys = [], dict.fromkeys(each.path[depth] for each in fields)
    for key in keys:
        within = [each for each in fields if each.path[depth] == key]
        is_leaf = len(within[0].path) == depth + 1
        kind = within[0].kind if is_leaf else _struct(within, depth + 1)
        if any(each.required for each in within):
            members.append((_attribute(key), kind))
        else:
            members.append((_attribute(key), kind, None if is_leaf else kind()))
    rename = {_attribute(key): key for key in keys}
    return msgspec.defstruct("Form", members, rename=rename, kw_only=True, frozen=True, gc=False)


def _attribute(key: str) -> str:
    return f"key_{key.encode().hex()}"
