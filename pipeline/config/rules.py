"""Reads `rules.toml` and its lists, as plain data. `conditions/` gives conditions a meaning."""

import re
import tomllib
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import chain, islice
from pathlib import Path
from typing import Any, Literal, NoReturn, TextIO

import pyarrow as pa
import pyarrow.compute as pc

from ...streams.errors import ConfigError
from ...streams.records import (
    address_of,
    canonical_id,
    encoding_of_file,
    is_card,
    is_rounded,
    networks_in,
    printed_forms,
)
from .loading import Settings, convert
from .locating import KeyPath, SettingError, line_of

# `read_list` reads the lists that rules name, as spreadsheets and editors save them. A server reads
# a changed list while it decides, so the reading never holds the GIL for long: `Entries` are kept
# in Arrow, and become Python objects only a few at a time.

MAX_FILE_BYTES = 128 << 20  # of the rules, and of each list
END = "# end"  # as a file's last line, says that the file is whole

_AT_ONCE = 4_096  # entries
_PADDING = ",;\t\ufeff\xa0 \r\n"  # a spreadsheet may add empty cells on either side
_END = re.compile(r'"?#\s*end"?', re.I)
_MORE_THAN_AN_ID = re.compile(r"""[\0,;\t"'#+/*|[]|\.\d+ ?[-eE]|(?:\d{13}|-\d{4})\s|\s\d{13}""")
_PLAIN_LINES = re.compile(r"(?:[\w:@\n-]+|\.(?!\d))*+")  # in none of which that finds anything
_JAVAS_DOUBLE = re.compile(r"\d\.\d+E\d\d")
_WORD = re.compile(r"""[^\s|[\]"']+""")
_AS_TEXT = re.compile(r"'(\d[\d -]*)'?")  # as a spreadsheet keeps digits from being a number
_QUOTED = re.compile(r'"(?:[^"]|"")*"')


class Entries(Sequence[str]):
    """A list's distinct entries, in the order of its file."""

    def __init__(self, entries: Iterable[str] | pa.Array = ()) -> None:
        if isinstance(entries, Entries):
            self.array: Any = entries.array
        elif isinstance(entries, pa.Array):
            self.array = entries
        else:
            rest: Iterator[str] = iter(entries)
            parts = iter(lambda: list(islice(rest, _AT_ONCE)), [])
            arrays = [pa.array(each, pa.string()) for each in parts]
            self.array = pc.unique(pa.chunked_array(arrays, pa.string()))

    def __len__(self) -> int:
        return len(self.array)

    def __getitem__(self, position: Any) -> Any:
        return self.array[position].as_py()

    def __iter__(self) -> Iterator[str]:
        return chain.from_iterable(self.parts())

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Entries | tuple | list) and self.array == Entries(other).array

    def __hash__(self) -> int:
        return len(self)

    def parts(self) -> Iterator[list[str]]:
        """The entries, a few thousand at a time."""
        return (self.array[n : n + _AT_ONCE].to_pylist() for n in range(0, len(self), _AT_ONCE))


def read_list(path: Path) -> tuple[Entries, bool]:
    """A file's entries, one a line, and whether it ends with `END`. "# " begins a comment."""
    last = ""

    def parts(text: TextIO) -> Iterator[Iterable[str]]:
        nonlocal last
        for n, lines in enumerate(iter(lambda: list(islice(text, _AT_ONCE)), [])):
            if _PLAIN_LINES.fullmatch(joined := "".join(lines)) and (ids := joined.split()):
                last = ids[-1]
                yield ids
            else:
                last = next(filter(None, map(_unpadded, reversed(lines))), last)
                yield entries_in(lines, str(path), n * _AT_ONCE + 1)

    with open_text(path) as text:
        return Entries(chain.from_iterable(parts(text))), is_end(last)


def entries_in(lines: Iterable[str], place: str, first: int = 1) -> Iterator[str]:
    """The entries in some lines of a list. An error names the `place`, and counts from `first`."""
    for number, line in enumerate(map(_unpadded, lines), first):
        try:
            entry = _entry_in(line) if _MORE_THAN_AN_ID.search(line) else line
        except ValueError as error:
            raise ConfigError(f"{place}, line {number}: {error}.") from None
        if entry:
            yield entry


def _unpadded(line: str) -> str:
    return line.strip(_PADDING).strip()


def check_entry(entry: str) -> str:
    """Return an entry, or raise `ValueError` if it cannot be what it is meant as."""
    if is_rounded(entry) or _JAVAS_DOUBLE.fullmatch(entry):
        raise ValueError(
            f"{entry!r} is an id that a spreadsheet has rounded. Export the column as text"
        )
    words = _WORD.findall(id := canonical_id(entry) or "")
    if words != [id] and any(is_card(canonical_id(each) or "") for each in words):
        raise ValueError(f"{entry!r} has more than a card's number. Keep the number alone")
    networks_in(entry)
    return entry


def is_end(line: str) -> bool:
    return bool(_END.fullmatch(line.strip()))


@contextmanager
def open_text(path: Path) -> Iterator[TextIO]:
    """Open a file of rules or a list, in the encoding that its first bytes beyond ASCII suit."""
    try:
        if path.exists() and not (path.is_file() and path.stat().st_size <= MAX_FILE_BYTES):
            raise ConfigError(f"{path} must be a file of at most {MAX_FILE_BYTES >> 20} MiB.")
        with path.open(encoding=encoding_of_file(path)) as text:
            yield text
    except UnicodeError:
        raise ConfigError(f"{path} cannot be read as text. Save it as UTF-8.") from None
    except (OSError, ValueError) as error:
        raise ConfigError(f"{path} cannot be read: {getattr(error, 'strerror', error)}.") from None


def _entry_in(line: str) -> str:
    """A line's one value, or "" for a comment."""
    if "\0" in line:
        raise ValueError("this is no text. Save the list as CSV, with one column")
    if line == "#" or line.startswith("# ") or is_end(line):
        return ""
    # After other ids a "#" may be their own, as in "STORE # 12".
    before, sign, _ = line.partition("#")
    if sign and before[-1:].isspace() and (id := canonical_id(before)):
        line = before.strip() if printed_forms(id) or address_of(id) or networks_in(id) else line
    if re.search(r"\s# +[^\W\d]", line) and not _QUOTED.fullmatch(line):
        raise ValueError("give the comment a line of its own, or put the id in double quotes")
    if marked := _AS_TEXT.fullmatch(line):
        return check_entry(marked[1])
    if _QUOTED.fullmatch(line):
        return check_entry(line[1:-1].replace('""', '"').strip())
    if line.startswith('"') or re.search(r"[,;\t]", check_entry(line)):
        raise ValueError(
            "it has more than one value, or an open quote. Give each value a line of its own, in "
            "double quotes if it holds a comma, a semicolon or a tab"
        )
    return line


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


def rule_problem(rule: Rule) -> tuple[str, str] | None:
    """The key of a rule that is not well formed, and why. Its condition's meaning is not read."""
    if not _RULE_NAME.fullmatch(_without_marks(rule.name)):
        return "name", "a name has up to 100 letters, digits, spaces and the signs _ - . : /."
    if len(rule.when) > MAX_CONDITION:
        return "when", f"a condition may have {MAX_CONDITION:,} characters. Use a list."
    return None


def list_name_problem(name: str, taken: Sequence[str] = ()) -> str:
    """Why a list cannot have a name, or "". `taken` has the other lists', in lower case."""
    is_good = _LIST_NAME.fullmatch(name) and name.lower() not in taken
    return "" if is_good else "a list needs a name of its own, of letters, digits and underscores."


def as_typed(text: str) -> str:
    """A form's field, without the characters that came along unseen when it was pasted."""
    return unicodedata.normalize("NFC", text.translate(_PLAIN_SPACES)).replace("\r\n", "\n").strip()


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
            if problem := rule_problem(rule):
                self.refuse(("rules", n, problem[0]), problem[1])
            if rule.name in names[:n]:
                self.refuse(("rules", n, "name"), f"an earlier rule is named {rule.name!r} too.")
        lowered = [name.lower() for name in sections.lists]
        for n, name in enumerate(sections.lists):
            if cause := list_name_problem(name, lowered[:n]):
                self.refuse(("lists", name), cause)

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
