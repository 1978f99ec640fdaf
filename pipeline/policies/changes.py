"""How the rulebook changes: one person proposes, and a second approves."""

import dataclasses
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from threading import Lock
from typing import Any

from msgspec.structs import replace

from ...streams.errors import ConfigError
from ..archive import Store, new_id
from ..conditions import id_form
from ..config import (
    MAX_RULES,
    Config,
    Home,
    Rule,
    SettingError,
    check_entry,
    list_name_problem,
    rule_problem,
)
from ..engine import Policy, PolicyDefinition
from .proposals import Proposal, ProposalStore, sole_writer
from .rulebook import (
    TRIAL,
    Change,
    Entry,
    EntryEdit,
    Person,
    Release,
    Rulebook,
    RulebookStore,
    RuleEdit,
)
from .store import PolicyStore
from .watcher import read_in_force

MAX_ENTRIES = 100_000  # in all of the rulebook's lists
MAX_PROPOSED = 1_000  # entries in a proposal, all of which its approver is shown
LONGEST_TEXT = 1_000  # characters of a reason, a comment or an entry
AS_IT_IS = " (as it is)"  # in a backtest, ends the name of a rule that is to be replaced


def require_second_person(author: Person, approver: Person, config: Config) -> None:
    """Refuse an approval that may be its author's own."""
    if approver.may_be(author):
        raise ConfigError("You asked for this, so somebody else has to approve it.")
    if config.console.oidc.issuer and not (author.verified_as and approver.verified_as):
        raise ConfigError(
            "Both people must have signed in through the provider, since anybody with the shared "
            "token can type any name."
        )


class RuleChanges:
    """Every step from a draft to a release. A step that cannot be taken raises a `ConfigError`.

    A step that takes `seen` is refused unless that is the proposal's `digest`.

    Args:
        stream_time: Gives the stream's present time, in ticks.
    """

    def __init__(self, home: Home, config: Config, stream_time: Callable[[], int]) -> None:
        self._home, self._config, self._stream_time = home, config, stream_time
        self._store, self._lock = Store(home.archive_uri(config)), Lock()
        self._rulebook, self._proposals = RulebookStore(self._store), ProposalStore(self._store)

    def book(self) -> Rulebook:
        return self._rulebook.read()

    def file_holds(self) -> bool:
        """Whether the rules come from the file. It need not be on this machine."""
        if self._config.rules.source == "file":
            return True
        if self.book().version:
            return False
        has_file = self._home.rules_file(self._config).exists()
        return has_file or PolicyStore(self._store, self._config).has_rules()

    def open(self) -> list[Proposal]:
        """The proposals, oldest first. One that a crash left behind its release is none."""
        released = {each.proposal for each in self.book().releases if each.approver}
        return [each for each in self._proposals.each() if each.id not in released]

    def find(self, id: str, seen: str | None = None) -> Proposal:
        if not (found := next((each for each in self.open() if each.id == id), None)):
            raise ConfigError("That proposal is no longer open. It was released, or dropped.")
        if seen not in (None, found.digest):
            raise ConfigError("Nothing was changed: the proposal has been edited meanwhile.")
        return found

    def check(self, rule: Rule) -> None:
        """Raise the error for the first mistake in a rule, if it has any."""
        if problem := rule_problem(rule):
            raise ConfigError(f"The rule cannot be used: {problem[1]}")
        if rule.name.endswith(TRIAL):
            raise ConfigError(f"Names that end in {TRIAL} are kept for drafts that run in shadow.")
        _require_short(rule.reason)
        lists = dict.fromkeys(self.book().lists, ())
        self._compile(PolicyDefinition.of([rule], lists, self._config))

    def draft(self, author: Person, rule: Rule, comment: str, id: str = "") -> Proposal:
        """Draft a new rule, or another wording of one. With an `id`, edit that draft."""
        self.check(rule)
        with self._changing() as book:
            earlier = self._own(author, id) if id else None
            edit = RuleEdit(rule.name, book.rules.get(rule.name), rule)
            proposal = replace(self._new(author, comment, Change((edit,)), id=id), is_draft=True)
            for other in self.open():  # two drafts of one rule would share one trial
                if other.id != id and other.drafted and other.drafted.name == rule.name:
                    raise ConfigError(f"{other.author.name} has a draft of {rule.name} open.")
            if earlier:
                self._end_trial(author, earlier)
            return self._proposals.save(proposal)

    def propose_removal(self, author: Person, name: str, comment: str) -> Proposal:
        with self._changing() as book:
            if name not in book.rules or name.endswith(TRIAL):
                raise ConfigError(f"No rule in force is named {name[:100]!r}.")
            return self._request(author, comment, Change((RuleEdit(name, book.rules[name], None),)))

    def propose_entries(
        self, author: Person, list_name: str, values: Iterable[str], entry: Entry | None
    ) -> Proposal:
        """Propose some ids for a list, which may be new. With no `entry`, take them off it."""
        values = _checked_entries(list_name, values, entry)
        with self._changing() as book:
            name = next((n for n in book.lists if n.lower() == list_name.lower()), list_name)
            listed = book.lists.get(name, {})
            wanted = self._as_listed(values, list(listed))
            edits = (EntryEdit(name, each, listed.get(each), entry) for each in wanted)
            change = Change(entries=tuple(each for each in edits if each.before != each.after))
            return self._request(author, entry.reason if entry else "", change)

    def propose_rollback(self, author: Person, version: int) -> Proposal:
        """Propose a new version that has the rules and the entries of an earlier one."""
        with self._changing() as book:
            if not 1 <= version <= book.version:
                raise ConfigError(f"There is no version {version}.")
            change = book.change_to(Rulebook.of(book.releases[:version]))
            return self._request(author, f"Back to version {version}", change)

    def propose_takeover(self, author: Person) -> Proposal:
        """Propose the file's rules and lists as the console's first version."""
        with self._changing(takes_over=True):
            comment = f"Taken over from {self._config.rules.file}"
            proposal = self._new(author, comment, self._from_file())
            return self._proposals.save(replace(proposal, requested=True, takes_over=True))

    def start_trial(self, author: Person, id: str, seen: str) -> Release:
        """Run a draft in shadow. That decides nothing, so it needs no approval."""
        with self._changing() as book:
            if not (trial := (proposal := self._own(author, id, seen)).trial):
                raise ConfigError("Only a drafted rule can run in shadow.")
            if book.rules.get(trial.name) == trial:
                raise ConfigError("It runs in shadow already.")
            edit = RuleEdit(trial.name, book.rules.get(trial.name), trial)
            return self._release(Change((edit,)), proposal, author, None, "A trial in shadow")

    def request(self, author: Person, id: str, seen: str) -> None:
        with self._changing():
            self._proposals.save(replace(self._own(author, id, seen), requested=True))

    def approve(self, approver: Person, id: str, seen: str) -> Release:
        with self._changing(takes_over=self.find(id).takes_over) as book:
            proposal = self.find(id, seen)
            if not proposal.requested:
                raise ConfigError("Its author has not asked for its release.")
            require_second_person(proposal.author, approver, self._config)
            change = proposal.change
            if proposal.takes_over and change != self._from_file():
                raise ConfigError("The file's rules have changed since. Drop this, and ask again.")
            _require_current(book, change)
            change = replace(change, rules=(*change.rules, *_trial_ends(book, proposal)))
            release = self._release(change, proposal, proposal.author, approver, proposal.comment)
            self._proposals.delete(proposal)
            return release

    def drop(self, who: Person, id: str) -> Proposal:
        """Withdraw or decline a proposal, and end its trial."""
        with self._lock, sole_writer(self._store):
            self._end_trial(who, proposal := self.find(id))
            self._proposals.delete(proposal)
            return proposal

    def policy_to_backtest(self, proposal: Proposal) -> Policy:
        """The rules as a proposal would leave them and, in shadow, those that it replaces."""
        replaced = [
            RuleEdit(name, None, dataclasses.replace(each.before, name=name, shadow=True))
            for each in proposal.change.rules
            if each.before and (name := each.name + AS_IT_IS)
        ]
        book = self.book().after(Change((*proposal.change.rules, *replaced)))
        return self._compile(book.definition_for_backtest(self._config))

    def keep_backtest(self, tested: Proposal, result: dict[str, Any]) -> None:
        """Store a result with its proposal, unless that has been edited or closed meanwhile."""
        with self._lock, sole_writer(self._store):
            for each in self.open():
                if (each.id, each.change) == (tested.id, tested.change):
                    self._proposals.save(replace(each, backtest=result))

    @contextmanager
    def _changing(self, *, takes_over: bool = False) -> Iterator[Rulebook]:
        with self._lock, sole_writer(self._store):
            file = self._config.rules.file
            if self._config.rules.source == "file":
                raise ConfigError(f'The rules are kept in {file}, as rules.source is "file".')
            if takes_over and not self.file_holds():
                raise ConfigError("The console has the rules already.")
            if self.file_holds() and not takes_over:
                raise ConfigError(f"The rules are kept in {file}. Take them over first.")
            yield self.book()

    def _as_listed(self, values: list[str], listed: list[str]) -> list[str]:
        """Each id in every spelling that a list has of it or, if it has none, as it was given."""
        form, spellings = id_form(*self._config.edges.prefixes.values()), defaultdict(list)
        for canonical, value in zip(form.respelt(listed), listed, strict=True):
            spellings[canonical].append(value)
        given = dict(zip(form.respelt(values), values, strict=True))
        return [each for id, value in given.items() for each in spellings.get(id, [value])]

    def _own(self, author: Person, id: str, seen: str | None = None) -> Proposal:
        """A proposal has one author, or whoever edited it last could also approve it."""
        if not (proposal := self.find(id, seen)).author.may_be(author):
            raise ConfigError(f"That is for its author to do, who is {proposal.author.name}.")
        return proposal

    def _new(self, author: Person, comment: str, change: Change, id: str = "") -> Proposal:
        _require_short(comment)
        edits = (*change.rules, *change.entries)
        if not (change.lists or any(each.before != each.after for each in edits)):
            raise ConfigError("That would change nothing.")
        for other in (each for each in self.open() if each.id != id):
            if other.change == change:
                raise ConfigError(f"{other.author.name} has proposed just that already.")
        _require_room(self.book().after(change))
        return Proposal(id or new_id(), datetime.now(UTC), author, comment, change)

    def _request(self, author: Person, comment: str, change: Change) -> Proposal:
        return self._proposals.save(replace(self._new(author, comment, change), requested=True))

    def _end_trial(self, who: Person, proposal: Proposal) -> None:
        if ends := _trial_ends(self.book(), proposal):
            self._release(Change(ends), proposal, who, None, "The end of a trial")

    def _release(
        self, change: Change, of: Proposal, author: Person, approver: Person | None, comment: str
    ) -> Release:
        book = self.book()
        _require_room(after := book.after(change))
        # Only its own rules: others that no longer fit the settings are mended one at a time.
        rules = [each.after for each in change.rules if each.after]
        self._compile(PolicyDefinition.of(rules, dict.fromkeys(after.lists, ()), self._config))
        when = datetime.now(UTC), self._stream_time()
        release = Release(book.version + 1, *when, author, approver, comment, of.id, change)
        self._rulebook.add(release)
        return release

    def _compile(self, definition: PolicyDefinition) -> Policy:
        try:
            return Policy(definition, self._config)
        except SettingError as error:
            raise ConfigError(f"There is a mistake in the {error}") from None

    def _from_file(self) -> Change:
        held = PolicyStore(self._store, self._config).last_good() or PolicyDefinition()
        if self._home.rules_file(self._config).exists():
            policy, error = read_in_force(self._home, self._config)
            if error or not policy:
                raise ConfigError(error)
            held = policy.definition
        _require_entries(sum(map(len, held.lists.values())))
        entry = Entry(f"From {self._config.rules.file}")
        lists = {name: dict.fromkeys(values, entry) for name, values in held.lists.items()}
        return Rulebook().change_to(Rulebook((), {r.name: r for r in held.rules}, lists))


def _trial_ends(book: Rulebook, proposal: Proposal) -> tuple[RuleEdit, ...]:
    running = proposal.trial and book.rules.get(proposal.trial.name)
    return (RuleEdit(running.name, running, None),) if running else ()


def _require_current(book: Rulebook, change: Change) -> None:
    """Refuse a change that would undo a later one, which its approver is not shown."""
    stale = [each.name for each in change.rules if book.rules.get(each.name) != each.before]
    stale += [
        each.value
        for each in change.entries
        if book.lists.get(each.list_name, {}).get(each.value) != each.before
    ]
    lowered = {name.lower(): name for name in book.lists}
    names = {each.list_name for each in change.entries}
    stale += [name for name in names if lowered.get(name.lower(), name) != name]
    if stale:
        raise ConfigError(
            f"Nothing was released: {stale[0]!r} has been changed since this was proposed. "
            "Propose it again."
        )


def _checked_entries(list_name: str, given: Iterable[str], entry: Entry | None) -> list[str]:
    values = list(dict.fromkeys(given))
    if problem := list_name_problem(list_name):
        raise ConfigError(f"The list cannot be used: {problem}")
    if not 1 <= len(values) <= MAX_PROPOSED:
        raise ConfigError(f"Propose 1 to {MAX_PROPOSED:,} ids at a time, not {len(values):,}.")
    if entry and not entry.reason:
        raise ConfigError("Give the reason for which they are to be listed.")
    if entry and entry.start >= entry.end:
        raise ConfigError("The end is before the start.")
    for value in values if entry else ():
        _require_short(value)
        try:
            check_entry(value)
        except ValueError as error:
            raise ConfigError(f"{error}.") from None
    return values


def _require_short(text: str) -> None:
    if len(text) > LONGEST_TEXT:
        raise ConfigError(f"{text[:20]!r}… has more than {LONGEST_TEXT:,} characters.")


def _require_room(book: Rulebook) -> None:
    if len(book.rules) > MAX_RULES:
        raise ConfigError(f"There may be {MAX_RULES:,} rules. Join some with a list, or with OR.")
    _require_entries(sum(map(len, book.lists.values())))


def _require_entries(count: int) -> None:
    if count > MAX_ENTRIES:
        raise ConfigError(
            f"The console's lists may have {MAX_ENTRIES:,} entries in all, not {count:,}. Take off "
            "those that have ended, or keep the rules in a file."
        )
