"""Keeps in force the rules and the entries that a file may have lost by accident.

A file that is being written, or whose copy has failed, is a good file that lacks its end. So a
loss counts as meant only if the file is evidently whole: it ends with the line `END`, or it still
has its last rule or entry, and the others in their order. What only allows payments is held only
if its file is empty, since a permission that was taken back must not stay in force.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ...streams.errors import ConfigError
from ..config.config import Config
from ..config.lists import END, Entries
from ..config.rules import Rule, RulesFile
from ..scoring.policy import Policy, PolicyDefinition

_NAMED = 3  # lost rules, in a message


class InForce(NamedTuple):
    """What is to be made of the files of rules.

    Attributes:
        policy: None if they are broken, so that the last good one stays.
        error: Why the policy is not just what they say, or "".
    """

    policy: Policy | None
    error: str


def in_force(file: RulesFile, last_good: PolicyDefinition, config: Config) -> InForce:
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
    """A rule is known by its name or, if it has been renamed, by its condition and its action."""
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
