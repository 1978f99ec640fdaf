"""Keeps a process's policy in step with the console's rulebook or with its file of rules."""

import logging
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ...streams.errors import ConfigError, StorageError
from ...streams.waiting import Outage, in_background
from ..archive import Store
from ..config import (
    END,
    Config,
    Entries,
    Home,
    Rule,
    Rules,
    RulesFile,
    SettingError,
    Stamp,
    stamp_of,
)
from ..engine import Policy, PolicyDefinition
from .rulebook import Rulebook, RulebookStore
from .store import PolicyStore

log = logging.getLogger(__name__)

# `in_force` keeps the rules and the entries that a file may have lost by accident. A file that is
# being written, or whose copy has failed, is a good file that lacks its end. So a loss counts as
# meant only if the file is evidently whole: it ends with the line `END`, or it still has its last
# rule or entry, and the others in their order. What only allows payments is held only if its file
# is empty, since a permission that was taken back must not stay in force.

_NAMED = 3  # lost rules, in a message


class InForce(NamedTuple):
    """What is to be made of the rulebook and the files of rules.

    Attributes:
        policy: None if they are broken, so that the last good one stays.
        error: Why the policy is not just what they say, or "".
    """

    policy: Policy | None
    error: str


def in_force(
    file: RulesFile, book: Rulebook, last_good: PolicyDefinition, config: Config
) -> InForce:
    """The policy of the one source that holds. Nothing of the other is ever added to it."""
    if config.rules.source == "auto" and (book.version or last_good.release):
        return _of_rulebook(book, file, config)
    return _of_file(file, PolicyDefinition() if last_good.release else last_good, config)


def _of_rulebook(book: Rulebook, file: RulesFile, config: Config) -> InForce:
    file.stamps[file.path] = stamp_of(file.path)
    if not book.version:
        return InForce(None, "The archive's folder rulebook is lost or damaged. Restore it.")
    try:
        policy = Policy(book.definition(config), config)
    except SettingError as error:
        problem = f"Version {book.version} of the console's rules does not fit these settings"
        return InForce(None, f"{problem}: {error}")
    unread = (
        f"{file.path} is not read, since the console has the rules, at version {book.version}. "
        'Remove the file or, to have it hold instead, set rules.source = "file".'
    )
    return InForce(policy, unread if file.stamps[file.path] else "")


def _of_file(file: RulesFile, last_good: PolicyDefinition, config: Config) -> InForce:
    """The policy of a file and its lists, with what they have lost since `last_good`."""
    losses = []
    try:
        read = PolicyDefinition.of(*file.read(), config)
        whole, losses = _with_lost_rules(file, read, last_good)
        whole, lost_entries = _with_lost_entries(file, whole, last_good, config)
        losses += lost_entries
        return InForce(Policy.of_file(whole, file, config), " ".join(losses))
    except ConfigError as error:
        return InForce(None, " ".join([*losses, str(error)]))


def _with_lost_rules(
    file: RulesFile, read: PolicyDefinition, before: PolicyDefinition
) -> tuple[PolicyDefinition, list[str]]:
    """What was read, with the rules that were lost after it, and a message if any were."""
    lost_rules = [] if file.has_end else _lost_rules(before.rules, read.rules)
    if read.rules:
        lost_rules = [each for each in lost_rules if each.action != "allow"]
    if not lost_rules:
        return read, []
    names = ", ".join(repr(each.name) for each in lost_rules[:_NAMED])
    what = f"the rule{'s' * bool(lost_rules[1:])} {names}{'…' * bool(lost_rules[_NAMED:])}"
    declared = {name.lower() for name in read.lists}
    lists = read.lists | {n: each for n, each in before.lists.items() if n.lower() not in declared}
    # The cut may be within a rule, whose `shadow = true` would then be lost.
    on_trial = {each.name for each in before.rules if each.shadow}
    last = [
        replace(each, shadow=True) if each.name in on_trial else each for each in read.rules[-1:]
    ]
    rules = (*read.rules[:-1], *last, *lost_rules)
    return msgspec.structs.replace(read, rules=rules, lists=lists), [_loss(str(file.path), what)]


def _with_lost_entries(
    file: RulesFile, read: PolicyDefinition, before: PolicyDefinition, config: Config
) -> tuple[PolicyDefinition, list[str]]:
    """What was read, with the entries that its lists have lost, and a message for each of those."""
    lists, losses = dict(read.lists), []
    earlier = {name.lower(): Entries(entries) for name, entries in before.lists.items()}
    rules_alone = msgspec.structs.replace(read, lists=dict.fromkeys(lists, ()))  # quick to compile
    for name, path in file.endless.items():
        had, has = earlier.get(name.lower(), Entries()), Entries(lists[name])
        if not len(lost := _lost(_without_cut_line(had, has), has)):
            if not has:
                losses.append(f"{path} has no entries. If that is meant, give it the line `{END}`.")
        elif not (has and Policy.of_file(rules_alone, file, config).only_allows(name)):
            lists[name] = Entries(pa.concat_arrays([_without_cut_line(has, had).array, lost]))
            losses.append(_loss(str(path), f"{len(lost):,} of its entries"))
    return msgspec.structs.replace(read, lists=lists), losses


def _lost_rules(before: Sequence[Rule], read: Sequence[Rule]) -> list[Rule]:
    """The rules that `read` lacks. A renamed rule is known by its condition and its action."""
    names, earlier = {each.name for each in read}, {each.name for each in before}
    by_content = {(it.when, it.action): it.name for it in read if it.name not in earlier}
    known_as = [
        each.name if each.name in names else by_content.get((each.when, each.action), each.name)
        for each in before
    ]
    lost = set(_lost(Entries(known_as), Entries(each.name for each in read)).to_pylist())
    return [each for each in before if each.name in lost]


def _lost(before: Entries, read: Entries) -> Any:
    """The items that a file has lost, unless it is evidently whole."""
    if read.array[: len(before)] == before.array:  # as after most changes, and quick to tell
        return before.array[:0]
    places: Any = pc.index_in(before.array, read.array)
    kept = places.drop_null().to_numpy()
    if len(kept) and places[-1].is_valid and (np.diff(kept) > 0).all():
        return before.array[:0]
    return before.array.filter(places.is_null())


def _without_cut_line(entries: Entries, other: Entries) -> Entries:
    """One version of a list, without a last entry that only begins the other's in that place."""
    last = len(entries) - 1
    if not (0 <= last < len(other) and other[last].startswith(entries[last])):
        return entries
    is_whole = pc.index(other.array, entries[last]).as_py() >= 0
    return entries if is_whole else Entries(entries.array[:last])


def _loss(place: str, what: str) -> str:
    return (
        f"{place} has lost {what}, and may have been cut short, so the last good ones hold. Put it "
        f"back whole or, if that was meant, give it the last line `{END}`."
    )


_POLL_S = 0.4
_STAND_IN = Rule(
    "broken-rules", "TRUE", "review", reason="The file of rules is broken, so no rule was checked"
)
_NO_RATE = Rule(
    "no-rate", "amount IS NULL", "review", reason="Its currency has no rate in edges.rates"
)


def read_policy(home: Home, config: Config, *, for_backtest: bool = False) -> Policy:
    """The policy of the home's rules as they are written, or a `ConfigError`."""
    book = _rulebook_reader(home, config)()
    policy, error = in_force(_file_of(home, config), book, PolicyDefinition(), config)
    if error or not policy:
        raise ConfigError(error)
    return (
        Policy(book.definition_for_backtest(config), config)
        if for_backtest and book.version
        else policy
    )


def read_in_force(home: Home, config: Config) -> InForce:
    """What the home's workers and servers make of its rules as they are now."""
    last_good = _store_of(home, config).last_good() or PolicyDefinition()
    return in_force(_file_of(home, config), _rulebook_reader(home, config)(), last_good, config)


@contextmanager
def watch_rules(
    home: Home, config: Config, on_change: Callable[[Policy], None], *, or_review: bool = False
) -> Iterator["RulesWatcher"]:
    """Call `on_change` with the policy at once, and with each new one while the block runs."""
    watcher = RulesWatcher(home, config, on_change, or_review=or_review)

    def run(stop: threading.Event) -> None:
        while not stop.wait(_POLL_S):
            try:
                watcher.poll()
            except Exception as error:  # or no later change would be taken up, and nothing say so
                if watcher.error != (problem := f"The rules cannot be read: {error!r}"):
                    log.exception(problem)
                watcher.error = problem

    def follow(stop: threading.Event) -> None:
        while not stop.wait(_POLL_S):
            watcher.read_rulebook()

    # Two threads, so that an archive that hangs keeps no change of the file waiting.
    with in_background("rules", run, join_s=0), in_background("rulebook", follow, join_s=0):
        yield watcher


class RulesWatcher:
    """Reads the rules whenever they or their lists change.

    A broken file changes nothing, and one that may be cut short takes nothing away. At the start,
    the last good policy comes from the archive.

    Args:
        or_review: Whether every row is reviewed while the file is broken and no rules hold.

    Attributes:
        error: Why the policy in force is not just what the files say, or "".

    Raises:
        ConfigError: If the file is broken at the start, and there are no rules to hold.
    """

    def __init__(
        self,
        home: Home,
        config: Config,
        on_change: Callable[[Policy], None],
        *,
        or_review: bool = False,
    ) -> None:
        self._home, self._config, self._on_change = home, config, on_change
        self._or_review, self._archived = or_review, _store_of(home, config)
        self._read_book, self._book = _rulebook_reader(home, config), Rulebook()
        self._following = Outage(log, Exception, "The console's rules cannot be read.")
        self._good: PolicyDefinition | None = None  # until the archive has been read
        self._policy: Policy | None = None
        self._digest: str | None = None
        self._archiving = Outage(log, StorageError, "These rules are not archived yet.")
        self.error = self._problem = ""  # `error` changes only once its policy is in force
        if not self._load() and self._good is not None and not self._good.rules:
            raise ConfigError(self._problem)
        self._take()
        self._seen = self._read

    def read_rulebook(self) -> None:
        """Fetch any new release, for the next `poll`."""
        with self._following:
            self._book = self._read_book()

    def poll(self) -> None:
        """Take up a new release, and files that have changed but not since the last poll."""
        before, self._seen = self._seen, {path: stamp_of(path) for path in self._read}
        is_outdated = self._good is None or self._loaded != self._rulebook_state()
        if is_outdated or self._seen == before != self._read:
            self._load()
            self._take()
        elif self._archiving.error:
            self._take()

    def _rulebook_state(self) -> tuple[Rulebook, str]:
        """The rulebook and, if it holds, why its later versions cannot be known."""
        book, error = self._book, self._following.error
        return book, f"Later rules cannot be read. {error}" if error and book.version else ""

    def _load(self) -> bool:
        """Read the files, and return whether they can be used."""
        file, unknown = _file_of(self._home, self._config), ""
        if self._good is None:
            try:
                self._good = self._archived.last_good() or PolicyDefinition()
            except StorageError as error:
                unknown = (
                    f"The last good rules, which policies/last.json names, are unknown. {error}"
                )
            self.read_rulebook()
        book, behind = self._loaded = self._rulebook_state()
        before = self._good or (self._policy or Policy()).definition
        policy, problem = in_force(file, book, before, self._config)
        self._read: dict[Path, Stamp] = file.stamps
        if (problem := problem or unknown or behind) not in ("", self._problem):
            log.error("The rules are not in force as they are written. %s", problem)
        self._problem = problem
        if policy:
            self._policy, self._good = policy, self._good and policy.definition
        elif self._good and not (self._policy and self._policy.definition is self._good):
            self._policy = Policy(self._good, self._config)
        return policy is not None

    def _take(self) -> None:
        """Put the policy in force, and archive it for `verify` and for a restart."""
        policy = good = self._policy or Policy()
        if self._problem and self._or_review and not (good.rules or good.definition.release):
            policy = Policy(PolicyDefinition.of([_STAND_IN], {}, self._config), self._config)
        # Where an amount is required, only such an edge has none. A server says so by itself.
        edges = self._config.edges
        is_priced = edges.rates and "amount" in edges.required and self._config.task == "edge"
        if is_priced and not self._or_review:
            definition = msgspec.structs.replace(good.definition, rules=(*good.rules, _NO_RATE))
            policy = Policy(definition, self._config)
        if policy.digest != self._digest:
            if policy.rules or self._digest:
                log.info("Rules in force: %d, as the policy %s", len(policy.rules), policy.digest)
            self._digest = policy.digest
            self._on_change(policy)
        self.error = self._problem
        with self._archiving:
            if self._good is not None:
                self._archived.save(policy)
                self._archived.remember(good)


def _file_of(home: Home, config: Config) -> RulesFile:
    """A home need not have rules, but a file that its config names is meant to be there."""
    return RulesFile(home.rules_file(config), may_be_missing=config.rules == Rules())


def _rulebook_reader(home: Home, config: Config) -> Callable[[], Rulebook]:
    if config.rules.source == "file":
        return Rulebook
    return RulebookStore(Store(home.archive_uri(config))).read


def _store_of(home: Home, config: Config) -> PolicyStore:
    return PolicyStore(Store(home.archive_uri(config)), config)
