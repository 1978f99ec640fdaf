"""Reads `rules.toml` and its lists, as plain data. `scoring/rules/` gives conditions a meaning."""

import re
import tomllib
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, NoReturn

from ...streams.errors import ConfigError
from .locating import KeyPath, SettingError, line_of
from .reading import convert

MAX_RULES = 1_000
MAX_CONDITION = 10_000  # characters
MAX_FILE_BYTES = 64 << 20  # of the rules, and of each list

_RULE_NAME = re.compile(r"\w[\w .:/-]{0,99}")
_LIST_NAME = re.compile(r"[A-Za-z_][\w-]{0,62}", re.ASCII)


@dataclass(frozen=True, slots=True)
class Rule:
    """One table of `[[rules]]`.

    Attributes:
        name: What alerts and decisions call it.
        when: A condition in SQL.
        action: What becomes of a row for which the condition holds.
        shadow: Whether it is only recorded, and has no effect.
        reason: What an analyst reads, instead of the condition.
    """

    name: str
    when: str
    action: Literal["allow", "review", "block"]
    shadow: bool = False
    reason: str = ""


@dataclass(frozen=True, slots=True)
class _Sections:
    """The file as it is written. A list is the path of a file, or its entries."""

    lists: dict[str, str | tuple[str | int, ...]] = field(default_factory=dict)
    rules: tuple[Rule, ...] = ()


class RulesFile:
    """A file of rules. A missing one has none.

    Attributes:
        sources: The files that `read` has opened or tried to: this one, and those of its lists.
    """

    def __init__(self, path: Path) -> None:
        self.path, self.sources, self._text = path, [path], ""

    def read(self) -> tuple[tuple[Rule, ...], dict[str, tuple[str, ...]]]:
        """The rules, and the entries of each list.

        Raises:
            ConfigError: With the file, the line and the cause of the first mistake.
        """
        if not self.path.exists():
            return (), {}
        self._text = _read_text(self.path)
        try:
            sections = convert(tomllib.loads(self._text), _Sections)
        except tomllib.TOMLDecodeError as error:
            raise ConfigError(f"{self.path} is not valid TOML: {error}.") from error
        except SettingError as error:
            self.refuse(error.path, str(error))
        self._check(sections)
        return sections.rules, {
            name: self._entries(name, at) for name, at in sections.lists.items()
        }

    def refuse(self, place: KeyPath, problem: str) -> NoReturn:
        """Raise the error for a mistake at some key of the file."""
        line = line_of(place, self._text) if place and len(self._text) < 50_000 else None
        raise ConfigError(f"{self.path}{f', line {line}' if line else ''}: {problem}")

    def _check(self, sections: _Sections) -> None:
        if len(sections.rules) > MAX_RULES:
            self.refuse((), f"it may have {MAX_RULES:,} rules. Join some with a list, or with OR.")
        names = [rule.name for rule in sections.rules]
        for n, rule in enumerate(sections.rules):
            if not _RULE_NAME.fullmatch(rule.name):
                problem = "a name has up to 100 letters, digits, spaces and the signs _ - . : /."
                self.refuse(("rules", n, "name"), problem)
            if rule.name in names[:n]:
                self.refuse(("rules", n, "name"), f"an earlier rule is named {rule.name!r} too.")
            if len(rule.when) > MAX_CONDITION:
                problem = f"a condition may have {MAX_CONDITION:,} characters. Use a list."
                self.refuse(("rules", n, "when"), problem)
        lowered = [name.lower() for name in sections.lists]
        for n, name in enumerate(sections.lists):
            if not _LIST_NAME.fullmatch(name) or name.lower() in lowered[:n]:
                problem = "a list needs a name of its own, of letters, digits and underscores."
                self.refuse(("lists", name), problem)

    def _entries(self, name: str, source: Any) -> tuple[str, ...]:
        try:
            if isinstance(source, str):
                self.sources.append(path := self.path.parent / source)
                source = _read_list(path)
        except ConfigError as error:
            self.refuse(("lists", name), f"the list {name}: {error}")
        return tuple(sorted({str(each).strip() for each in source} - {""}))


def _read_list(path: Path) -> list[str]:
    """One entry a line, quoted or not, as a spreadsheet saves a column. "# " begins a comment."""
    entries = []
    for number, line in enumerate(map(str.strip, _read_text(path).splitlines()), 1):
        if line == "#" or line.startswith("# "):
            continue
        if "\0" in line:
            raise ConfigError(f"{path} is not UTF-8 text. Save it as UTF-8.")
        if line.startswith('"') or re.search(r"[,;\t]", line):
            line = _only_cell(line, f"{path}, line {number},")
        entries.append(line)
    return entries


def _only_cell(line: str, place: str) -> str:
    """A line's one value. A spreadsheet may have added empty cells after it."""
    line = line.rstrip(",;\t ")
    if not line or re.fullmatch(r'"(?:[^"]|"")*"', line):
        return line[1:-1].replace('""', '"')
    if line.startswith('"') or re.search(r"[,;\t]", line):
        raise ConfigError(
            f"{place} has more than one value, or an open quote. Give each value a line of its "
            "own, in double quotes if it holds a comma, a semicolon or a tab."
        )
    return line


def _read_text(path: Path) -> str:
    try:
        if path.exists() and not (path.is_file() and path.stat().st_size <= MAX_FILE_BYTES):
            raise ConfigError(f"{path} must be a file of at most {MAX_FILE_BYTES >> 20} MiB.")
        return path.read_text("utf-8-sig")
    except UnicodeDecodeError:
        raise ConfigError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
    except (OSError, ValueError) as error:
        raise ConfigError(f"{path} cannot be read: {getattr(error, 'strerror', error)}.") from None
