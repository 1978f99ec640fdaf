"""The policies that have been in force, so that `verify` can decide as the stream did.

policies/<digest>.json   a policy's rules, and the entries of its lists
policies/<digest>.redacted.json   the same, once `forget` has taken an id out of it
policies/last.json       the digest of the last good one
"""

import hashlib
import uuid
from collections.abc import Iterator

import msgspec

from ...streams.errors import StorageError
from ..archive import MetadataStore, Store, decode_versioned
from ..config import FORMAT_VERSION, Config, Entries, Rule
from ..engine import NO_RULES, Policy, PolicyDefinition

_LAST = "policies/last.json"
_REDACTED = ".redacted"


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
            self._write(file, policy.definition)

    def load(self, digest: str) -> Policy:
        return Policy(self._definition(digest), self._config)

    def remember(self, policy: Policy) -> None:
        """Save a policy as the one to fall back on, if a start finds the files broken or cut."""
        last = self._records.read(_LAST, _Last)
        if (last.digest if last else NO_RULES) != policy.digest:
            self.save(policy)
            self._records.write(_LAST, _Last(policy.digest))

    def definitions(self) -> Iterator[tuple[str, PolicyDefinition]]:
        """Every stored policy, with the name that `redact` takes."""
        for file in self._store.files_under("policies"):
            name = file.removeprefix("policies/").removesuffix(".json")
            if file != _LAST and (definition := self._read(name)):
                yield name, definition

    def redact(self, name: str, definition: PolicyDefinition) -> None:
        """Replace a stored policy with one that decides alike, except on forgotten accounts."""
        self._write(_file(name.removesuffix(_REDACTED) + _REDACTED), definition)
        if not name.endswith(_REDACTED):
            self._store.delete(_file(name))

    def has_rules(self) -> bool:
        """Whether `last_good` has any rule."""
        last = self._records.read(_LAST, _Last)
        return bool(last) and last.digest != NO_RULES

    def rules_of(self, digest: str) -> tuple[Rule, ...]:
        return self._definition(digest).rules

    def last_good(self) -> PolicyDefinition | None:
        """What `remember` saved last, if the stream has ever had rules."""
        last = self._records.read(_LAST, _Last)
        return last and self._definition(last.digest)

    def _definition(self, digest: str) -> PolicyDefinition:
        if digest == NO_RULES:
            return PolicyDefinition()
        for name in (digest, digest + _REDACTED):
            if definition := self._read(name):
                return definition
        raise StorageError(f"The archive has lost {self._store.locate(_file(digest))}.")

    def _read(self, name: str) -> PolicyDefinition | None:
        if (data := self._store.read_whole(file := _file(name))) is None:
            return None
        stored = decode_versioned(data, PolicyDefinition, place := self._store.locate(file))
        if not (name.endswith(_REDACTED) or hashlib.sha256(data).hexdigest().startswith(name)):
            raise StorageError(f"{place} has been altered.")
        lists = {name: Entries(entries) for name, entries in stored.lists.items()}
        return msgspec.structs.replace(stored, lists=lists)

    def _write(self, file: str, definition: PolicyDefinition) -> None:
        self._store.write_whole(file, definition.encoded(), f"policies/{uuid.uuid4().hex}.draft")


def _file(digest: str) -> str:
    return f"policies/{digest}.json"
