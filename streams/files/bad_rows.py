"""What becomes of the rows that cannot be used: the first stops the reading, or all are saved."""

import logging
from pathlib import Path

import msgspec

from ..errors import SourceError
from ..serde.validation import Problem
from .table_reader import Rows, TableReader

log = logging.getLogger(__name__)

_MOST_SKIPPED = 1_000_000
_SETTING = "edges.file.skip_bad_rows_to (init --skip-bad-rows)"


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
        for n, problem in problems.items():
            if problem.is_ambiguous:  # a setting would save this row, and likely many more
                raise SourceError(f"{rows.origin.path}, row {rows.numbers[n]}: {problem.text}")
        by_number = {int(rows.numbers[n]): _worded(problem) for n, problem in problems.items()}
        if not (found := by_number | rows.malformed):
            return
        number = min(found)
        place = f"{rows.origin.path}, row {number}{':' * (number in by_number)}"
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
        self.file.parent.mkdir(parents=True, exist_ok=True)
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


def _worded(problem: Problem) -> str:
    if problem.reason != "missing_field":
        return problem.text
    path = problem.text.partition(", ")[0]
    return f"{path} has no value. Fill it in, or remove the row if it is not a record."
