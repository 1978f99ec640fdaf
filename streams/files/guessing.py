"""Guesses a file's mapping from its column names and first rows. A user's setting always wins."""

from collections.abc import Collection, Iterable
from pathlib import Path
from typing import Any

import numpy as np

from ..errors import ConfigError, SourceError
from ..records.columns import FeatureNames
from . import vocabulary
from .dates import CLOCK, are_counts, epoch_unit
from .formats import open_table
from .ids_and_labels import are_both_labels
from .mapping import FileTimeUnit
from .numbers import NumberParser, are_numbers
from .table_reader import Cells, listed, matches, plain
from .vocabulary import Role

# Some keys of `EdgeFile` or of `LabelFile`.
Keys = dict[str, Any]

_FEW_VALUES = 5
_SPREADSHEET_DAYS = 20_000, 80_000  # the years 1954 to 2119


class Sample:
    """A file's first rows, and the columns that have been given a role so far.

    Args:
        path: The file.
        given: The user's settings, whose column names help to find the header.
        encoding: The encoding of a text file. By default it is detected.
    """

    def __init__(self, path: Path, given: Iterable[Any], encoding: str = "") -> None:
        names = {plain(each) for each in given if isinstance(each, str)} - {""}
        self.reader = open_table(
            path, lambda name: plain(name) in names or vocabulary.is_usual(name), encoding
        )
        self._used: set[str] = set()

    @property
    def unused(self) -> list[str]:
        return [name for name in self.reader.names if name not in self._used]

    def cells(self, name: str) -> Cells:
        """A column's first batch of cells."""
        for part in self.reader.read(name):
            return part[name]
        raise SourceError(f"{self.reader.path} has the names of its columns, but no rows.")

    def use(self, name: str, flag: str) -> str:
        """Mark the column that the user named with `flag` as used, and return its exact name."""
        self._used.add(found := name and self.reader.column(name, flag))
        return found

    def guess(self, role: Role) -> str:
        """Mark the likeliest unused column for a role as used, and return its name or ""."""
        names = vocabulary.candidates(role, self.unused)
        if role in ("src", "dst"):  # a `source` may be a channel, and a `target` a label
            names.sort(key=lambda name: len(self.cells(name).text.unique()) <= _FEW_VALUES)
        found = names[0] if names else ""
        self._used.add(found)
        return found


def edge_columns(sample: Sample, given: Keys) -> Keys:
    """Guess the keys of `EdgeFile` that are not `given`. A given "" stops a guess."""
    keys = given | {
        key: sample.use(given[key], f"--{key.replace('_', '-')}")
        for key in ("id", "src", "dst", "time", "time_of_day", "amount")
        if key in given
    }
    roles: tuple[Role, ...] = ("dst", "src", "time", "amount")
    for role in roles:
        if role not in keys:
            keys[role] = sample.guess(role)
    if missing := [f"--{role}" for role in ("src", "dst", "time") if not keys[role]]:
        raise ConfigError(
            f"{sample.reader.path}: give {' and '.join(missing)}, since the names of its columns "
            f"do not tell. They are: {listed(sample.reader.names)}."
        )
    if "time_of_day" not in keys:
        keys |= _date_and_clock(sample, keys["time"])
    if "id" not in keys:
        keys["id"] = _id_column(sample)
    return keys


def _date_and_clock(sample: Sample, time: str) -> Keys:
    """Find a date and a time of day that have a column each, as in banks' exports."""

    def is_clock(name: str) -> bool:
        return bool(matches(sample.cells(name).text, f"(?i){CLOCK}").any())

    for other in vocabulary.candidates("time", sample.unused):
        day, clock = (other, time) if is_clock(time) else (time, other)
        if is_clock(clock) and not matches(sample.cells(day).text, ".*:.*").any():
            sample.use(other, "--time")
            return {"time": day, "time_of_day": clock}
    return {}


def _id_column(sample: Sample) -> str:
    """Find a column of ids. Its values must be nearly all distinct: an export repeats few rows."""
    for name in vocabulary.candidates("id", sample.unused):
        cells = sample.cells(name)
        if cells.present.all() and len(cells.text.unique()) >= 0.9 * len(cells):
            return sample.use(name, "--id")
    return ""


def time_unit(sample: Sample, time: str, *, steps: bool = True) -> FileTimeUnit:
    """Guess a time column's unit: "auto", unless its numbers are too small for epochs."""
    cells = sample.cells(time)
    counts = are_counts(cells) & are_numbers(cells)
    if not counts[0]:  # the first cell decides whether the column holds numbers or dates
        return "auto"
    numbers = NumberParser(sample.reader, time).read(cells.where(counts))[counts]
    if epoch_unit(numbers.max()) != "auto":
        return "auto"
    whole, (earliest, latest) = np.all(numbers % 1 == 0), _SPREADSHEET_DAYS
    if whole and steps:
        return "step"
    return "excel" if earliest < numbers.min() and numbers.max() < latest else "s"


def features(sample: Sample, names: Collection[str], categories: Collection[str]) -> FeatureNames:
    """Split the chosen features into numbers and categories.

    A column holds numbers if nearly all its cells do, so that a stray word is reported as an error.
    """

    def is_quantity(name: str) -> bool:
        cells = sample.cells(name)
        strange = np.count_nonzero(~are_numbers(cells))
        padded = matches(cells.text, r"0\d+").any()
        return strange <= 0.1 * cells.present.sum() and not padded and not vocabulary.is_code(name)

    forced = [sample.use(name, "--categories") for name in categories]
    chosen = dict.fromkeys([*(sample.use(name, "--features") for name in names), *forced])
    numbers = tuple(name for name in chosen if name not in forced and is_quantity(name))
    return FeatureNames(numbers, tuple(name for name in chosen if name not in numbers))


def label_columns(sample: Sample, given: Keys) -> Keys:
    """Guess the keys of `LabelFile` that name the columns of the label and of its time."""
    keys = given | {
        key: sample.use(given[key], flag)
        for key, flag in (("id", "--label-id"), ("label", "--label"), ("known_at", "--known-at"))
        if key in given
    }
    if "label" not in keys:
        keys["label"] = sample.guess("label")
        if "path" in keys and not keys["label"]:
            _require_frauds_only(sample)
    if "known_at" not in keys and "delay" not in keys and (keys["label"] or "path" in keys):
        keys["known_at"] = sample.guess("known_at")
    return keys


def _require_frauds_only(sample: Sample) -> None:
    for name in sample.unused:
        if are_both_labels(sample.cells(name)):
            raise ConfigError(
                f"{sample.reader.path}: {name} may be the label. Give --label {name!r} if it is, "
                "or --label '' if every row is a fraud."
            )


def label_subjects(labels: Sample, edges: Sample, columns: Keys, given: Keys) -> Keys:
    """Guess the `id` and `kind` of a separate label file, given the edge file's `columns`."""
    names = [given["id"]] if given.get("id") else labels.unused

    def called_as(*keys: str) -> list[str]:
        return [name for name in names if plain(name) in {plain(columns[key]) for key in keys}]

    by_kind = {
        "edge": called_as("id") + vocabulary.candidates("id", names),
        "node": called_as("src", "dst") + vocabulary.candidates("account", names),
    }
    kind = given.get("kind")
    found = [*by_kind.get(kind or "edge", []), *by_kind["node"], *by_kind["edge"]]
    if not found and len(names) != 1:
        raise ConfigError(
            f"{labels.reader.path}: give --label-id, the column that names the transaction or the "
            f"account. Its columns are: {listed(labels.reader.names)}."
        )
    name = labels.use((found or names)[0], "--label-id")
    if kind is None and name in by_kind["node"]:
        kind = "node"
    elif kind is None and name in by_kind["edge"] and plain(name) != "id":
        kind = "edge"
    elif kind is None:  # the name does not tell, so the values must
        ids = set(labels.cells(name).text.to_pylist())
        shared = {
            key: len(ids.intersection(edges.cells(columns[key]).text.to_pylist()))
            for key in ("id", "src", "dst")
            if columns[key]
        }
        kind = "edge" if max(shared, key=shared.__getitem__) == "id" else "node"
    if kind == "edge" and not columns["id"]:
        raise ConfigError(
            f"{labels.reader.path} labels transactions by {name}, but {edges.reader.path} has no "
            "column that is known for their id. Give --id, or --task node if these are accounts."
        )
    return {"id": name, "kind": kind}
