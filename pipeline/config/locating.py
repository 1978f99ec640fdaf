"""Finds the line of a config file on which a setting stands, for error messages."""

import tomllib
from typing import Any

from ...streams.errors import ConfigError

# The keys and list positions that lead to a setting, such as ("edges", "links", 1).
KeyPath = tuple[str | int, ...]


class SettingError(ConfigError):
    """A mistake in one setting. `to_config` adds the file and the line to its message."""

    def __init__(self, path: KeyPath, message: str) -> None:
        super().__init__(message)
        self.path = path


def line_of(path: KeyPath, text: str) -> int | None:
    """The number of the line of a TOML document that sets `path`, or None if no line does.

    A key that is missing from one of an array's tables gets the line of that table.
    `tomllib` keeps no positions, so ever longer beginnings of the document are parsed.
    """
    lines = text.replace("\r\n", "\n").split("\n")
    for count in range(1, len(lines) + 1):
        if _holds(_parsed_beginning("\n".join(lines[:count])), path):
            return count
    in_array = len(path) > 1 and isinstance(path[-2], int)
    return line_of(path[:-1], text) if in_array else None


def _parsed_beginning(text: str) -> dict[str, Any]:
    for ending in ("", "\n]"):  # it may stop within a list of several lines
        try:
            return tomllib.loads(text + ending)
        except tomllib.TOMLDecodeError:
            continue
    return {}


def _holds(settings: Any, path: KeyPath) -> bool:
    try:
        for key in path:
            settings = settings[key]
    except (LookupError, TypeError):
        return False
    return True
