"""The sections of the config file that say how users' own files and labels are read."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class EdgeFile:
    id: str = ""
    """The column of a transaction's id. Empty: a hash of the data, then the row's number."""


@dataclass(frozen=True, slots=True)
class Labels:
    pass
