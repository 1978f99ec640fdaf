"""Reads the lists that rules name, as spreadsheets and editors save them.

A server reads a changed list while it decides, so nothing here holds the GIL for long: entries
are kept in Arrow, and become Python objects only a few at a time.
"""

import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import chain, islice
from pathlib import Path
from typing import Any, TextIO

import pyarrow as pa
import pyarrow.compute as pc

from ...streams.errors import ConfigError
from ...streams.records.ids import address_of, canonical_id, is_card, is_rounded, printed_forms
from ...streams.records.networks import networks_in
from ...streams.text import encoding_of_file

MAX_FILE_BYTES = 128 << 20  # of the rules, and of each list
END = "# end"  # as a file's last line, says that the file is whole

_AT_ONCE = 4_096  # entries
_PADDING = ",;\t\ufeff\xa0 \r\n"  # a spreadsheet may add empty cells on either side
_END = re.compile(r'"?#\s*end"?', re.I)
_MORE_THAN_AN_ID = re.compile(r"""[\0,;\t"'#+/*|[]|\.\d+ ?[-eE]|(?:\d{13}|-\d{4})\s|\s\d{13}""")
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

    def entries(text: TextIO) -> Iterator[str]:
        nonlocal last
        for number, line in enumerate(text, 1):
            if line := line.strip(_PADDING).strip():
                last = line
                try:
                    entry = _entry_in(line) if _MORE_THAN_AN_ID.search(line) else line
                except ValueError as error:
                    raise ConfigError(f"{path}, line {number}: {error}.") from None
                if entry:
                    yield entry

    with open_text(path) as text:
        return Entries(entries(text)), is_end(last)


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
