"""What an analyst can do to the rules and lists. Each step goes into the audit log."""

from collections import Counter
from collections.abc import Callable, Sequence
from datetime import UTC, datetime

import msgspec
from msgspec.structs import replace

from .....streams.errors import ConfigError
from ....archive import ActionName, UserAction
from ....config import Rule
from ....features import counted
from ....policies import AS_IT_IS, Entry, Proposal, Release
from ..audit import Actor, AuditLog
from ..backend import AppContext
from ..background import OnProgress

_NAMED = 3  # rules, and lists, in a summary


class RuleActions:
    """The steps of `RuleChanges`. Each raises our own errors, or returns a message for the user."""

    def __init__(self, context: AppContext) -> None:
        self._context, self._changes, self._audit = context, context.rule_changes, AuditLog(context)

    def draft(self, actor: Actor, rule: Rule, comment: str, id: str) -> Proposal:
        """Save a draft, and return it instead of a message."""
        self._changes.check(rule)  # a slip of the keyboard is nothing for the log
        return self._propose(actor, lambda: self._changes.draft(actor.person, rule, comment, id))

    def propose_removal(self, actor: Actor, name: str, comment: str) -> str:
        return self._ask(actor, lambda: self._changes.propose_removal(actor.person, name, comment))

    def propose_entries(
        self, actor: Actor, name: str, values: Sequence[str], entry: Entry | None
    ) -> str:
        propose = self._changes.propose_entries
        return self._ask(actor, lambda: propose(actor.person, name, values, entry))

    def propose_rollback(self, actor: Actor, version: int) -> str:
        return self._ask(actor, lambda: self._changes.propose_rollback(actor.person, version))

    def propose_takeover(self, actor: Actor) -> str:
        return self._ask(actor, lambda: self._changes.propose_takeover(actor.person))

    def start_trial(self, actor: Actor, id: str, seen: str) -> str:
        def start() -> str:
            self._changes.start_trial(actor.person, id, seen)
            return "It runs in shadow: its hits are recorded, and have no effect."

        return self._do(actor, "start_trial", id, start)

    def request(self, actor: Actor, id: str, seen: str) -> str:
        def ask() -> str:
            self._changes.request(actor.person, id, seen)
            return "It waits for a second person's approval."

        return self._do(actor, "request_change", id, ask)

    def approve(self, actor: Actor, id: str, seen: str) -> str:
        def release() -> str:
            return f"Version {self._changes.approve(actor.person, id, seen).version} is released."

        return self._do(actor, "approve_change", id, release)

    def drop(self, actor: Actor, id: str, why: str) -> str:
        def close() -> str:
            return f"Dropped: {summary_of(self._changes.drop(actor.person, id))}."

        return self._do(actor, "drop_change", id, close, why)

    def backtest(self, id: str) -> str:
        """Begin to replay the archive under a proposal's rules. The result is kept with it."""
        context, proposal = self._context, self._changes.find(id)
        if not proposal.change.rules:
            raise ConfigError("It changes no rule, and a new entry was on no list in the past.")
        policy = self._changes.policy_to_backtest(proposal)

        def replay(on_progress: OnProgress) -> None:
            from ....lifecycle.training import ArchiveTrainingSource, run_rule_test

            config = context.config
            sources = ArchiveTrainingSource.of_shards(context.archive, config)
            champion = context.registry().serving() if context.home.has_registry(config) else None
            result = run_rule_test(sources, config, policy, champion, on_progress)
            names = {each.name for each in proposal.change.rules}
            result.rules = [r for r in result.rules if r.name.removesuffix(AS_IT_IS) in names]
            about = {"time": f"{datetime.now(UTC):%Y-%m-%d %H:%M}"}
            self._changes.keep_backtest(proposal, msgspec.to_builtins(result) | about)

        return context.background.start(id, "A backtest", replay)

    def _ask(self, actor: Actor, propose: Callable[[], Proposal]) -> str:
        proposal = self._propose(actor, propose)
        return f"Proposed: {summary_of(proposal)}. It waits for a second person, under Rules."

    def _propose(self, actor: Actor, propose: Callable[[], Proposal]) -> Proposal:
        made: list[Proposal] = []

        def work(action: UserAction) -> UserAction:
            made.append(propose())
            return replace(action, subject=made[0].id, detail=f"Proposed: {summary_of(made[0])}.")

        self._audit.do(actor, "propose_change", "", work)
        return made[0]

    def _do(
        self, actor: Actor, name: ActionName, id: str, step: Callable[[], str], text: str = ""
    ) -> str:
        return self._audit.do(actor, name, id[:100], lambda it: replace(it, detail=step()), text)


def summary_of(record: Proposal | Release) -> str:
    """A change in a few words, which name no id."""
    change, parts = record.change, []
    for edit in change.rules[:_NAMED]:
        verb = "remove" if not edit.after else "change" if edit.before else "add"
        parts.append(f"{verb} the rule {edit.name}")
    if more := len(change.rules[_NAMED:]):
        parts.append(f"{more:,} more rules")
    counts = Counter((each.list_name, bool(each.after)) for each in change.entries)
    for (name, is_listed), count in list(counts.items())[:_NAMED]:
        ids = counted(count, "id")
        parts.append(f"put {ids} on {name}" if is_listed else f"take {ids} off {name}")
    return ", ".join(parts) or "add empty lists"
