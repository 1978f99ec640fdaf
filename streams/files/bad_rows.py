"""What becomes of the rows that cannot be used: the first stops the reading, or all are saved."""

import logging
import re
from itertools import islice
from pathlib import Path
from typing import Any

import msgspec

from ..errors import SourceError
from ..serde.validation import Problem
from ..serde.values.numbers import split_number
from .table_reader import Rows, TableReader

log = logging.getLogger(__name__)

_MOST_SKIPPED = 1_000_000
_SETTING = "edges.file.skip_bad_rows_to (init --skip-bad-rows)"
_TOTAL = re.compile(
    r"\W*(?:grand |sub-? ?|end|zwischen)?"
    r"(?:tota+l[es]*|sum|summe|gesamt\w*|somme|suma|итого|合[计計])(?:\W.*)?",
    re.I,
)


class BadRows:
    """The unusable rows of one export.

    Args:
        folder: Where to save them. Without one, `add` raises `SourceError` for the first.

    Attributes:
        count: How many there have been.
    """

    def __init__(self, export: Path, folder: str) -> None:
        self.count, self._export, self._first = 0, export, ""
        self.file = Path(folder).expanduser() / f"{export.absolute().name}.skipped.jsonl"
        self._skips = bool(folder)
        self._problems: dict[TableReader, dict[int, str]] = {}

    def add(self, rows: Rows, problems: dict[int, Problem]) -> None:
        """Take a batch's malformed rows, and the `problems` of others by their positions in it."""
        numbers = {int(rows.numbers[n]): problem for n, problem in problems.items()}
        if not (found := {n: _worded(each) for n, each in numbers.items()} | rows.malformed):
            return
        # Each look at a whole row reads the file again, so only those that will be quoted get one.
        ambiguous = [number for number, problem in numbers.items() if problem.is_ambiguous]
        quoted = set(ambiguous[:1] + ([] if self._first else [min(found)]))
        for number, row in islice(rows.origin.whole_rows(quoted), len(quoted)):
            if _is_totals(row):
                found[number] = "seems to be a row of totals, and no record. Remove it."
                numbers.pop(number, None)
        if number := next((each for each in ambiguous if each in numbers), None):
            # A setting would save this row, and likely many more.
            raise SourceError(f"{rows.origin.path}, row {number}: {found[number]}")
        number = min(found)
        place = f"{rows.origin.path}, row {number}{':' * (number in numbers)}"
        self._first = self._first or f"{place} {found[number]}"
        if not self._skips:
            raise SourceError(f"{self._first} To go on without such rows, set {_SETTING}.")
        self._problems.setdefault(rows.origin, {}).update(found)
        self.count += len(found)
        if self.count > _MOST_SKIPPED:
            raise self._too_many(f"over {_MOST_SKIPPED:,}")

    def save(self, usable: int) -> None:
        """Write them as JSON Lines, once the export has been read and has had `usable` others."""
        if self.count > usable:
            raise self._too_many(f"{self.count:,} of {self.count + usable:,}")
        if not self.count:
            return
        encode = msgspec.json.Encoder(enc_hook=str).encode
        self.file.parent.mkdir(0o700, parents=True, exist_ok=True)
        with self.file.open("wb") as sink:
            for reader, problems in self._problems.items():
                for number, row in reader.whole_rows(problems):
                    saved = {"file": str(reader.path), "row": number, "problem": problems[number]}
                    sink.write(encode(saved | {"values": row}) + b"\n")
        log.warning(
            "Rows skipped, and saved to %s: %s. The first: %s",
            self.file,
            f"{self.count:,}",
            self._first,
        )

    def _too_many(self, count: str) -> SourceError:
        return SourceError(
            f"{self._export}: {count} rows cannot be used, which is too many to skip. The first: "
            f"{self._first}"
        )


def _is_totals(row: Any) -> bool:
    """Whether a row begins with a word such as "Total", or has only a few numbers."""
    values = list(row.values()) if isinstance(row, dict) else row
    if not isinstance(values, list):
        return False
    cells = [text for each in values if each is not None and (text := str(each).strip())]
    are_sums = 2 * len(cells) <= len(values) and all(map(split_number, cells))
    return bool(cells) and (are_sums or bool(_TOTAL.fullmatch(cells[0][:99])))


def _worded(problem: Problem) -> str:
    if problem.reason != "missing_field":
        return problem.text
    path = problem.text.partition(", ")[0]
    return f"{path} has no value. Fill it in, or remove the row if it is not a record."
