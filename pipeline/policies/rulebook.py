"""The rules and lists that are kept in the console, as the releases that have changed them.

rulebook/releases/<version>.json   what a version changed, by whom, and who approved it
rulebook/head.json                 the latest version. Writing it is what releases one.
"""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from datetime import datetime
from itertools import chain
from threading import Lock
from typing import Self

import msgspec
from msgspec.structs import replace

from ...streams.errors import StorageError
from ...streams.windowing import FOREVER, NEVER
from ..archive import MetadataStore, Store, new_id
from ..conditions import DatedEntry
from ..config import FORMAT_VERSION, Config, Entries, Rule
from ..engine import PolicyDefinition

RULEBOOK = "rulebook"
TRIAL = "/trial"  # ends the name under which a draft runs in shadow

_HEAD = f"{RULEBOOK}/head.json"
_READERS = 8


class Person(msgspec.Struct, frozen=True):
    """A user of the console. `verified_as` is their provider's id for them, if they have one."""

    name: str
    verified_as: str = ""

    def may_be(self, other: "Person") -> bool:
        """Whether nothing tells the two apart."""
        if self.verified_as and other.verified_as:
            return self.verified_as == other.verified_as
        return self.name.casefold().split() == other.name.casefold().split()


class Entry(msgspec.Struct, frozen=True, omit_defaults=True):
    """Why an id is on a list, and for which payments: those from `start` until `end`, in ticks."""

    reason: str
    start: int = NEVER
    end: int = FOREVER

    @property
    def has_start(self) -> bool:
        return self.start != NEVER

    @property
    def has_end(self) -> bool:
        return self.end != FOREVER


class RuleEdit(msgspec.Struct, frozen=True):
    """A rule that is added, changed or removed."""

    name: str
    before: Rule | None
    after: Rule | None


class EntryEdit(msgspec.Struct, frozen=True):
    """An id that is put on a list, given another reason or other dates, or taken off."""

    list_name: str
    value: str
    before: Entry | None
    after: Entry | None


class Change(msgspec.Struct, frozen=True):
    """The difference between two versions. `lists` are new ones, which need have no entries."""

    rules: tuple[RuleEdit, ...] = ()
    entries: tuple[EntryEdit, ...] = ()
    lists: tuple[str, ...] = ()


class Release(msgspec.Struct, frozen=True):
    """One version of the rulebook.

    Attributes:
        stream_time: The stream's own time when it was released, in ticks.
        approver: None where only a trial in shadow began or ended, which has no effect.
        proposal: The id of the proposal that it came from.
    """

    version: int
    time: datetime
    stream_time: int
    author: Person
    approver: Person | None
    comment: str
    proposal: str
    change: Change
    v: int = FORMAT_VERSION


@dataclass(frozen=True, slots=True)
class Rulebook:
    """The rules by their names and the lists' entries by their ids, after some releases."""

    releases: tuple[Release, ...] = ()
    rules: dict[str, Rule] = field(default_factory=dict)
    lists: dict[str, dict[str, Entry]] = field(default_factory=dict)

    @classmethod
    def of(cls, releases: Iterable[Release], *pending: Change) -> Self:
        """What some releases leave, and then any changes that are not released yet."""
        book = cls(tuple(releases))
        for change in chain((each.change for each in book.releases), pending):
            for name in change.lists:
                book.lists.setdefault(name, {})
            for rule in change.rules:
                _put(book.rules, rule.name, rule.after)
            for entry in change.entries:
                _put(book.lists.setdefault(entry.list_name, {}), entry.value, entry.after)
        return book

    @property
    def version(self) -> int:
        """The latest version, or 0 if there has been none."""
        return len(self.releases)

    def after(self, change: Change) -> "Rulebook":
        return Rulebook.of(self.releases, change)

    def change_to(self, other: "Rulebook") -> Change:
        """What would give this one the other's rules and entries. Trials stay as they are."""
        rules = (
            RuleEdit(name, self.rules.get(name), other.rules.get(name))
            for name in self.rules | other.rules
            if not name.endswith(TRIAL)
        )
        entries = (
            EntryEdit(name, value, ours.get(value), theirs.get(value))
            for name in self.lists | other.lists
            for ours, theirs in [(self.lists.get(name, {}), other.lists.get(name, {}))]
            for value in ours | theirs
        )
        return Change(
            tuple(each for each in rules if each.before != each.after),
            tuple(each for each in entries if each.before != each.after),
            tuple(name for name in other.lists if name not in self.lists),
        )

    def definition(self, config: Config) -> PolicyDefinition:
        """The policy for payments that are decided now, however early they are dated."""
        entries = (
            (name, DatedEntry(value, entry.start, entry.end))
            for name, own in self.lists.items()
            for value, entry in own.items()
        )
        return self._with(entries, config)

    def definition_for_backtest(self, config: Config) -> PolicyDefinition:
        """Today's rules, with each list as it stood at the time of each payment.

        Today's lists hold the frauds of the past, so with them any rule would look prescient.
        """
        return self._with(self._past_entries(), config)

    def _past_entries(self) -> Iterator[tuple[str, DatedEntry]]:
        listed: dict[tuple[str, str], DatedEntry] = {}
        for release in self.releases:
            now = release.stream_time
            for edit in release.change.entries:
                if earlier := listed.pop(key := (edit.list_name, edit.value), None):
                    yield edit.list_name, earlier._replace(end=min(earlier.end, now))
                if edit.after:
                    listed[key] = DatedEntry(edit.value, max(edit.after.start, now), edit.after.end)
        yield from ((name, entry) for (name, _), entry in listed.items())

    def _with(self, entries: Iterable[tuple[str, DatedEntry]], config: Config) -> PolicyDefinition:
        lasting: dict[str, list[str]] = {name: [] for name in self.lists}
        dated: dict[str, list[DatedEntry]] = {}
        for name, entry in entries:
            if entry.start == NEVER and entry.end == FOREVER:
                lasting[name].append(entry.value)
            else:
                dated.setdefault(name, []).append(entry)
        lists = {name: Entries(values) for name, values in lasting.items()}
        definition = PolicyDefinition.of(list(self.rules.values()), lists, config)
        return replace(definition, dated=dated, release=self.version)


def _put(items: dict, key: str, value: object | None) -> None:
    if value is None:
        items.pop(key, None)
    else:
        items[key] = value


class _Head(msgspec.Struct, frozen=True):
    """The latest version. `edition` changes when `forget` has rewritten earlier ones."""

    version: int = 0
    edition: str = ""
    v: int = FORMAT_VERSION


class RulebookStore:
    """Reads and writes an archive's rulebook. Each release is read only once."""

    def __init__(self, store: Store) -> None:
        self._store, self._records = store, MetadataStore(store)
        self._head, self._book, self._lock = _Head(), Rulebook(), Lock()

    def read(self) -> Rulebook:
        """The rulebook as it stands. It is the same object for as long as nothing has changed."""
        with self._lock:
            head = self._records.read(_HEAD, _Head) or _Head()
            if head != self._head:
                goes_on = head.edition == self._head.edition and head.version > self._head.version
                known = self._book.releases if goes_on else ()
                with ThreadPoolExecutor(_READERS, "rulebook") as readers:
                    new = tuple(readers.map(self._release, range(len(known) + 1, head.version + 1)))
                self._head, self._book = head, Rulebook.of(known + new)
            return self._book

    def add(self, release: Release) -> None:
        """Release the next version. The caller must have `claimed` the rulebook, and `read` it."""
        self._records.write(_file(release.version), release)
        self._records.write(_HEAD, replace(self._head, version=release.version))

    def rewrite(self, rewritten: Callable[[Release], Release | None]) -> bool:
        """Replace each release for which there is another, and say whether there was any."""
        changed = list(filter(None, map(rewritten, self.read().releases)))
        for release in changed:
            self._records.write(_file(release.version), release)
        if changed:
            self._records.write(_HEAD, replace(self._head, edition=new_id()))
        return bool(changed)

    def _release(self, version: int) -> Release:
        if release := self._records.read(_file(version), Release):
            return release
        raise StorageError(f"The archive has lost {self._store.locate(_file(version))}.")


def _file(version: int) -> str:
    return f"{RULEBOOK}/releases/{version:06d}.json"
