"""What a user has said of a file, in the flags of `init` or in Python."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from datetime import timedelta
from pathlib import Path
from typing import Any, Self, get_args

from ...streams.errors import ConfigError
from ...streams.ingest.files import (
    Keys,
)
from ...streams.records import IdForm, Status
from ..config import Home

# The flags of `init` that are no keys of `[edges.file]`.
_LABEL_FLAGS = {"labels": "path", "label_id": "id", "label_delay": "delay"}
_LABEL_FLAGS |= {name: name for name in ("label", "illicit", "known_at")}
_OWN_FLAGS = ("features", "categories", "links", "window", "task", "rates")
_FILE_FLAGS = ("account_labels", "accounts", "rates_file")


@dataclass(frozen=True, slots=True)
class Hints:
    """What the user said of a file. `edges` and `labels` are keys of the two `file` sections."""

    edges: Keys = field(default_factory=dict)
    labels: Keys = field(default_factory=dict)
    features: Sequence[str] = ()
    categories: Sequence[str] = ()
    window: str | None = None
    task: str | None = None
    links: Sequence[str] = ()
    rates: dict[str, float] = field(default_factory=dict)
    normalise_ids: IdForm = "all"
    account_labels: str = ""
    accounts: str = ""
    rates_file: str = ""

    @property
    def describes_files(self) -> bool:
        files = (getattr(self, name) for name in _FILE_FLAGS)
        return any([self.edges, self.labels, self.rates, *files])

    @classmethod
    def of_flags(cls, home: Home, **flags: Any) -> Self:
        """The hints in the flags of `init`, by their names in Python. None stands for no flag."""
        flags = {name: value for name, value in flags.items() if value is not None}
        for name in flags.keys() & {"features", "categories", "links", "illicit"}:
            flags[name] = listed_flag(flags[name])
        for name in flags.keys() & {"window", "label_delay"}:
            given = flags[name]
            flags[name] = (
                f"{given.total_seconds():.0f}s" if isinstance(given, timedelta) else str(given)
            )
        if not isinstance(flags.get("rates", {}), dict):
            raise ConfigError('rates must be a dict, such as {"EUR": 1, "GBP": 1.17}.')
        for name in flags.keys() & _FILE_FLAGS:
            flags[name] = str(Path(flags[name]).absolute())
        if "statuses" in flags:
            flags["statuses"] = _by_status(flags["statuses"])
        if flags.pop("skip_bad_rows", False):
            flags["skip_bad_rows_to"] = str(home.skipped_folder)
        labels = {key: flags.pop(flag) for flag, key in _LABEL_FLAGS.items() if flag in flags}
        own = {name: flags.pop(name) for name in _OWN_FLAGS + _FILE_FLAGS if name in flags}
        return cls(flags, labels, **own, normalise_ids=home.normalises_ids)


def _by_status(meanings: Any) -> dict[str, list[str]]:
    """The setting `statuses`, given the status that each word means."""
    known = get_args(Status)
    if not (isinstance(meanings, dict) and all(meanings) and set(meanings.values()) <= set(known)):
        raise ConfigError(f"--statuses takes WORD=STATUS, with one of: {', '.join(known)}.")
    return {
        status: [str(word) for word in meanings if meanings[word] == status]
        for status in dict.fromkeys(meanings.values())
    }


def listed_flag(given: Any) -> list[str]:
    """The items of a list that a program gave as one, as a single value, or with commas between."""
    if isinstance(given, str):
        return [each.strip() for each in given.split(",")]
    return list(map(str, given if isinstance(given, Iterable) else [given]))
