"""The changes to the rulebook that have yet to be released, as the archive keeps them.

rulebook/proposals/<id>.json   a proposal, for as long as it is open
"""

import dataclasses
import hashlib
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from typing import Any

import msgspec

from ...streams.errors import ConfigError
from ..archive import MetadataStore, Store, claimed
from ..config import (
    FORMAT_VERSION,
    Rule,
)
from .rulebook import (
    RULEBOOK,
    TRIAL,
    Change,
    Person,
)

_PROPOSALS = f"{RULEBOOK}/proposals"


class Proposal(msgspec.Struct, frozen=True):
    """A change that has yet to be released.

    Attributes:
        is_draft: Whether it is one rule that its author has written, and so may edit and try.
        requested: Whether its author has asked for its release.
        takes_over: Whether it brings the rules of the file into the console.
        backtest: The `RuleTest` of its rules as plain values, with the `time` of the test.
    """

    id: str
    time: datetime
    author: Person
    comment: str
    change: Change
    is_draft: bool = False
    requested: bool = False
    takes_over: bool = False
    backtest: dict[str, Any] | None = None
    v: int = FORMAT_VERSION

    @property
    def digest(self) -> str:
        """Tells it from every other wording, so that an approval is of what its page showed."""
        return hashlib.sha256(msgspec.json.encode([self.comment, self.change])).hexdigest()[:16]

    @property
    def drafted(self) -> Rule | None:
        """The rule that it adds or changes, if it is a draft."""
        return self.change.rules[0].after if self.is_draft else None

    @property
    def trial(self) -> Rule | None:
        """The drafted rule as it runs in shadow, beside any that it is to replace."""
        rule = self.drafted
        return rule and dataclasses.replace(rule, name=rule.name + TRIAL, shadow=True)


class ProposalStore:
    """Reads and writes an archive's open proposals."""

    def __init__(self, store: Store) -> None:
        self._store, self._records = store, MetadataStore(store)

    def each(self) -> list[Proposal]:
        names = sorted(self._store.names(_PROPOSALS))
        found = (self._records.read(f"{_PROPOSALS}/{name}", Proposal) for name in names)
        return list(filter(None, found))

    def save(self, proposal: Proposal) -> Proposal:
        self._records.write(f"{_PROPOSALS}/{proposal.id}.json", proposal)
        return proposal

    def delete(self, proposal: Proposal) -> None:
        self._store.delete(f"{_PROPOSALS}/{proposal.id}.json")


@contextmanager
def sole_writer(store: Store) -> Iterator[None]:
    """Keep every other process from changing the rulebook or a proposal, while the block runs."""
    with claimed(store, RULEBOOK) as is_alone:
        if not is_alone:
            raise ConfigError("Somebody else is changing the rules just now. Try again.")
        yield
