"""Reads `rules.toml` and its lists, as plain data. `scoring/rules/` gives conditions a meaning."""

import re
import tomllib
import unicodedata
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, NoReturn

from ...streams.errors import ConfigError
from .lists import Entries, check_entry, is_end, open_text, read_list
from .locating import KeyPath, SettingError, line_of
from .reading import Settings, convert

MAX_RULES = 1_000
MAX_CONDITION = 10_000  # characters

Stamp = tuple[int, ...] | None

_RULE_NAME = re.compile(r"\w[\w .:/-]{0,99}")
_LIST_NAME = re.compile(r"[A-Za-z_][\w-]{0,62}", re.ASCII)
# Text that is pasted from a web page or a chat brings these along, and nobody can see them.
_PLAIN_SPACES = dict.fromkeys([0xA0, *range(0x2000, 0x200B), 0x202F, 0x3000], " ") | dict.fromkeys(
    [0x200B, 0x200E, 0x200F, 0x2060, 0xFEFF], ""
)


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
    """A file of rules.

    Args:
        may_be_missing: Whether a missing file is read as one with no rules.

    Attributes:
        stamps: The files that `read` has opened or tried to, as they were just before.
        has_end: Whether the file ends with the line `END`.
        endless: The files of the lists that do not, by the list's name.
    """

    def __init__(self, path: Path, *, may_be_missing: bool = False) -> None:
        self.path, self._may_be_missing, self._text = path, may_be_missing, ""
        self.stamps: dict[Path, Stamp] = {}
        self.has_end = False
        self.endless: dict[str, Path] = {}

    def read(self) -> tuple[tuple[Rule, ...], dict[str, Entries]]:
        """The rules, and the entries of each list.

        Raises:
            ConfigError: With the file, the line and the cause of the first mistake.
        """
        self.stamps[self.path] = stamp_of(self.path)
        if self._may_be_missing and not self.stamps[self.path]:
            return (), {}
        with open_text(self.path) as text:
            self._text = text.read().translate(_PLAIN_SPACES)
        self.has_end = is_end(self._text.rstrip().rpartition("\n")[2])
        try:
            sections = convert(_tidied(tomllib.loads(self._text)), _Sections)
        except tomllib.TOMLDecodeError as error:
            hint = " Its quotes must be straight ones." if re.search("[“”„]", self._text) else ""
            raise ConfigError(f"{self.path} is not valid TOML: {error}.{hint}") from error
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
            if not _RULE_NAME.fullmatch(_without_marks(rule.name)):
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

    def _entries(self, name: str, source: str | tuple[str | int, ...]) -> Entries:
        try:
            if not isinstance(source, str):
                return Entries(filter(None, (check_entry(str(each).strip()) for each in source)))
            path = self.path.parent / source
            self.stamps[path] = stamp_of(path)
            entries, has_end = read_list(path)
        except (ConfigError, ValueError) as error:
            self.refuse(("lists", name), f"the list {name}: {str(error).removesuffix('.')}.")
        if not has_end:
            self.endless[name] = path
        return entries


def stamp_of(path: Path) -> Stamp:
    """What changes whenever a file does. A missing file has None."""
    try:
        status = path.stat()
    except (OSError, ValueError):
        return None
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


def _tidied(settings: Settings) -> Settings:
    """The parsed file, with each rule's name and action in their one spelling."""
    rules = settings.get("rules")
    for rule in rules if isinstance(rules, list) else ():
        if isinstance(rule, dict) and isinstance(rule.get("name"), str):
            rule["name"] = unicodedata.normalize("NFC", rule["name"])
        if isinstance(rule, dict) and isinstance(rule.get("action"), str):
            rule["action"] = rule["action"].strip().lower()
    return settings


def _without_marks(text: str) -> str:
    """A text without the accents and vowel signs that `\\w` does not match."""
    return text[:1] + "".join(c for c in text[1:] if not unicodedata.category(c).startswith("M"))
