"""The policies that have been in force, so that `verify` can decide as the stream did.

policies/<digest>.json   a policy's rules, and the entries of its lists
policies/last.json       the digest of the last good one
"""

import msgspec

from ...streams.errors import StorageError
from ..config.config import Config
from ..scoring.policy import NO_RULES, Policy, PolicyDefinition
from .commit import FORMAT_VERSION
from .metadata_store import MetadataStore
from .store import Store

_LAST = "policies/last.json"


class _Last(msgspec.Struct):
    """The digest of the policy that a process last read from a good file."""

    digest: str
    v: int = FORMAT_VERSION


class PolicyStore:
    """Reads and writes the policies in an archive."""

    def __init__(self, store: Store, config: Config) -> None:
        self._store, self._records, self._config = store, MetadataStore(store), config

    def save(self, policy: Policy) -> None:
        if policy.rules and not self._store.exists(file := _file(policy.digest)):
            self._records.write(file, policy.definition)

    def load(self, digest: str) -> Policy:
        if digest == NO_RULES:
            return Policy()
        if (definition := self._records.read(_file(digest), PolicyDefinition)) is None:
            raise StorageError(f"The archive has lost {self._store.locate(_file(digest))}.")
        if (policy := Policy(definition, self._config)).digest != digest:
            raise StorageError(f"{self._store.locate(_file(digest))} has been altered.")
        return policy

    def remember(self, policy: Policy) -> None:
        """Save a policy as the one to fall back on, if the file of rules is broken at a start."""
        last = self._records.read(_LAST, _Last)
        if (last.digest if last else NO_RULES) != policy.digest:
            self.save(policy)
            self._records.write(_LAST, _Last(policy.digest))

    def last_good(self) -> Policy | None:
        """What `remember` saved last, if the stream has ever had rules."""
        last = self._records.read(_LAST, _Last)
        return last and self.load(last.digest)


def _file(digest: str) -> str:
    return f"policies/{digest}.json"
