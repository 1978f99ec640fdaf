"""Takes ids out of rules and lists: the archived policies, and the console's rulebook."""

import dataclasses
from typing import TypeVar

from msgspec.structs import replace

from ..config import Entries, Rule
from ..engine import PolicyDefinition
from ..policies import Entry, Proposal, Release
from .pseudonyms import Pseudonyms

_Record = TypeVar("_Record", Release, Proposal)


def policy_without(ids: Pseudonyms, policy: PolicyDefinition) -> PolicyDefinition:
    """A policy without the ids in its lists, its conditions and its reasons."""
    lists = {
        name: Entries(_value(ids, each) for each in entries)
        for name, entries in policy.lists.items()
    }
    dated = policy.dated and {
        name: [each._replace(value=_value(ids, each.value)) for each in entries]
        for name, entries in policy.dated.items()
    }
    rules = tuple(_rule(ids, each) for each in policy.rules)
    return replace(policy, rules=rules, lists=lists, dated=dated)


def record_without(ids: Pseudonyms, record: _Record) -> _Record:
    """A release or a proposal without the ids in its change and its comment."""

    def rule(given: Rule | None) -> Rule | None:
        return given and _rule(ids, given)

    def entry(given: Entry | None) -> Entry | None:
        return given and replace(given, reason=ids.in_text(given.reason))

    rules = (replace(r, before=rule(r.before), after=rule(r.after)) for r in record.change.rules)
    entries = (
        replace(e, value=_value(ids, e.value), before=entry(e.before), after=entry(e.after))
        for e in record.change.entries
    )
    change = replace(record.change, rules=tuple(rules), entries=tuple(entries))
    return replace(record, comment=ids.in_text(record.comment), change=change)


def _rule(ids: Pseudonyms, rule: Rule) -> Rule:
    return dataclasses.replace(rule, when=ids.in_text(rule.when), reason=ids.in_text(rule.reason))


def _value(ids: Pseudonyms, value: str) -> str:
    return ids.pseudonym_of(value) or value
