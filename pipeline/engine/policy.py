"""The policy: what turns a row's score and the user's rules into an action."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from enum import IntEnum
from functools import cached_property
from itertools import compress
from typing import Any, Self

import msgspec
import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from ...models.core import Thresholds
from ...streams.errors import StorageError
from ...streams.records import TimeAxis, zone_named
from ..conditions import (
    Condition,
    ConditionError,
    DatedEntry,
    Lists,
    Name,
    Names,
    Values,
    compile_condition,
    names_of,
)
from ..config import (
    FORMAT_VERSION,
    AggregateDefinition,
    Config,
    Entries,
    Rule,
    RulesFile,
    SettingError,
)
from ..features import formatting
from ..state.aggregates import component_for
from .holds import Confirmed

NO_RULES = "threshold"  # the digest of the policy that has none
NO_MODEL = Thresholds(review=1.0)  # what stands for the thresholds while there is no model

_DIALECT = 2  # of conditions. A change to what any of them means needs a new one.
_LONGEST_QUOTE = 200  # characters of a condition or a text, in a reason


class Action(IntEnum):
    """What is to be done about an edge or a node. Any action but `ALLOW` raises an alert."""

    ALLOW = 0
    REVIEW = 1
    BLOCK = 2


ACTIONS = tuple(each.name.lower() for each in Action)  # as records name them


class PolicyDefinition(msgspec.Struct, frozen=True):
    """All that a policy's decisions depend on, besides the settings that a stream cannot change.

    Attributes:
        lists: The entries of each list.
        aggregates: The key of each aggregate that a rule may name.
        prefixes: What the mapping puts before a "src" and a "dst".
        dialect: Says what the conditions mean.
        zone: That of `local_time`, or "".
        dated: The lists' further entries, which hold only for a time.
        release: The version of the console's rulebook that it is. Both are unset in a file's.
    """

    rules: tuple[Rule, ...] = ()
    lists: dict[str, Sequence[str]] = {}
    aggregates: dict[str, str] = {}
    prefixes: dict[str, str] = {}
    v: int = FORMAT_VERSION
    dialect: int = _DIALECT
    zone: str = ""
    dated: dict[str, list[DatedEntry]] | msgspec.UnsetType = msgspec.UNSET
    release: int | msgspec.UnsetType = msgspec.UNSET

    @classmethod
    def of(cls, rules: Sequence[Rule], lists: Mapping[str, Sequence[str]], config: Config) -> Self:
        """The definition of some rules under a stream's present settings."""
        aggregates = {name: each.key for name, each in config.aggregate_definitions.items()}
        edges = config.edges
        return cls(tuple(rules), dict(lists), aggregates, edges.prefixes, zone=edges.timezone)

    def digest(self) -> str:
        return hashlib.sha256(self.encoded()).hexdigest()[:32] if self.rules else NO_RULES

    def encoded(self) -> bytes:
        """As JSON. Lists are encoded in parts, since msgspec holds the GIL."""
        encode = msgspec.json.encode
        before, after = encode(msgspec.structs.replace(self, lists={})).split(b',"lists":{', 1)
        pieces = [before, b',"lists":{']
        for n, (name, entries) in enumerate(self.lists.items()):
            parts = [encode(each)[1:-1] for each in Entries(entries).parts()]
            pieces += [b"," * bool(n), encode(name), b":[", b",".join(parts), b"]"]
        return b"".join([*pieces, after])


@dataclass(frozen=True, slots=True)
class Decisions:
    """Each row's `Action`, and [rules, rows] whether each of the policy's rules fired on it."""

    actions: NDArray[np.int8]
    fired: NDArray[np.bool_]


class Policy:
    """Decides on each row from that row alone.

    A rule that allows outranks everything. Otherwise the row gets the strictest action of the
    rules that fire and of the model's thresholds, and a payment of a confirmed account is reviewed
    at least. So the order of the rules makes no difference.

    A policy is no part of any fingerprint, so it can change while a stream runs. Each commit
    stores the `digest` of the policy that decided its rows, and `verify` decides by the same.

    Args:
        definition: By default it has no rules, and only the thresholds decide.
        config: The stream's settings, which a policy with rules needs.

    Attributes:
        aggregates: Those that the rules read.

    Raises:
        SettingError: For a condition that cannot be compiled.
    """

    def __init__(
        self, definition: PolicyDefinition | None = None, config: Config | None = None
    ) -> None:
        self.definition = definition = definition or PolicyDefinition()
        self.rules = definition.rules
        self._conditions = _compile(definition, config) if config and self.rules else []
        self._axis = config.axis if config else TimeAxis()
        sources = (name.source for each in self._conditions for name in each.names)
        self.aggregates = {each for each in sources if isinstance(each, AggregateDefinition)}
        self._in_force = {
            action: [n for n, r in enumerate(self.rules) if r.action == name and not r.shadow]
            for action, name in zip(Action, ACTIONS, strict=True)
        }

    @classmethod
    def of_file(cls, definition: PolicyDefinition, file: RulesFile, config: Config) -> Self:
        """Compile what was read from a file, whose line a `ConfigError` then names."""
        try:
            return cls(definition, config)
        except SettingError as error:
            file.refuse(error.path, str(error))

    @cached_property
    def digest(self) -> str:
        """Equal for two policies only if they always decide alike."""
        return self.definition.digest()

    @property
    def state_names(self) -> list[str]:
        """The state components that the rules read."""
        return sorted(component_for(each).name for each in self.aggregates)

    def readers_of(self, list_name: str) -> list[Rule]:
        """The rules whose conditions read a list."""
        pairs = zip(self.rules, self._conditions, strict=True)
        return [rule for rule, each in pairs if list_name.lower() in dict(each.lists)]

    def only_allows(self, list_name: str) -> bool:
        """Whether a list is read, and being on it can only ever get a row allowed."""
        effects = {
            rule.action == "allow" and if_listed
            for rule, condition in zip(self.rules, self._conditions, strict=True)
            for name, if_listed in condition.lists
            if name == list_name.lower()
        }
        return effects == {True}

    def decide(
        self,
        values: Values,
        scores: NDArray[np.float64],
        thresholds: Thresholds,
        confirmed: Confirmed | None = None,
    ) -> Decisions:
        """Decide on some rows. Where there is no model, their scores are NaN."""
        actions = reaches_threshold(scores, thresholds.review).astype(np.int8)
        if confirmed is not None:
            actions |= confirmed[:, 0] | confirmed[:, 1]
        if thresholds.block is not None:
            actions[reaches_threshold(scores, thresholds.block)] = Action.BLOCK
        fired = np.zeros((len(self.rules), values.count), bool)
        with np.errstate(all="ignore"):
            for n, condition in enumerate(self._conditions):
                if (holds := condition.holds(values)) is not np.False_:
                    fired[n] = holds
        if np.count_nonzero(fired):
            hit = {action: fired[rules].any(0) for action, rules in self._in_force.items()}
            actions = np.maximum(actions, hit[Action.REVIEW])
            actions[hit[Action.BLOCK]] = Action.BLOCK
            actions[hit[Action.ALLOW]] = Action.ALLOW
        return Decisions(actions, fired)

    def columns(self, decisions: Decisions) -> dict[str, pa.Array]:
        """The columns `action`, `rules` and `shadow_rules`."""
        names = pa.array([each.name for each in self.rules], pa.string())
        is_shadow = np.array([each.shadow for each in self.rules], bool)

        def listed(fired: NDArray[np.bool_]) -> pa.Array:
            starts: Any = np.append(0, fired.sum(0).cumsum()).astype(np.int32)
            return pa.ListArray.from_arrays(starts, names.take(fired.T.nonzero()[1]))

        return {
            "action": pa.array(ACTIONS).take(decisions.actions),
            "rules": listed(decisions.fired & ~is_shadow[:, None]),
            "shadow_rules": listed(decisions.fired & is_shadow[:, None]),
        }

    def names(self, decisions: Decisions, row: int) -> tuple[list[str], list[str]]:
        """One row's `rules` and `shadow_rules`."""
        fired = list(compress(self.rules, decisions.fired[:, row].tolist()))
        return [r.name for r in fired if not r.shadow], [r.name for r in fired if r.shadow]

    def reasons(self, decisions: Decisions, values: Values, row: int) -> list[tuple[str, str]]:
        """The code and the text of each rule behind a row's action, the strictest first."""
        fired, allowed = decisions.fired[:, row].tolist(), not decisions.actions[row]
        actions = [Action.ALLOW] if allowed else [Action.BLOCK, Action.REVIEW]
        return [
            (f"rule.{self.rules[n].name}", self._sentence(n, values, row))
            for action in actions
            for n in self._in_force[action]
            if fired[n]
        ]

    def _sentence(self, n: int, values: Values, row: int) -> str:
        rule, names = self.rules[n], self._conditions[n].names
        found = ", ".join(
            f"{each.name} = {self._format(each, values.of_row(each, row))}" for each in names
        )
        text = rule.reason or f"Rule {rule.name}: {' '.join(rule.when.split())[:_LONGEST_QUOTE]}"
        return f"{text} ({found})" if found else text

    def _format(self, name: Name, value: Any) -> str:
        if value is None or value != value:
            return "NULL"
        if name.kind == "text":
            return repr(value[:_LONGEST_QUOTE])
        if name.kind == "time":
            return formatting.moment(self._axis.format_one(int(value)))
        if name.source == "score":
            return formatting.probability(value)
        is_whole = value.is_integer() and abs(value) < 1e15
        return f"{value:,.0f}" if is_whole else formatting.money(value)


def names_for(definition: PolicyDefinition, config: Config) -> Names:
    """What a policy's conditions can read."""
    aggregates = {}
    for name, key in definition.aggregates.items():
        if not (parsed := AggregateDefinition.parse(key)):
            raise StorageError(f"A policy has the aggregate {key!r}. Upgrade deftstream.")
        aggregates[name] = parsed
    if definition.dialect > _DIALECT:
        raise StorageError(f"A policy is in dialect {definition.dialect}. Upgrade deftstream.")
    dialect_1 = definition.dialect == 1
    each = names_of(
        config.history_config, config.task, aggregates, definition.prefixes, dialect_1=dialect_1
    )
    return Names(each, zone_named(definition.zone), dialect_1)


def _compile(definition: PolicyDefinition, config: Config) -> Sequence[Condition]:
    names = names_for(definition, config)
    lists = Lists(definition.lists, definition.dated or None, with_networks=not names.dialect_1)
    conditions = []
    for n, rule in enumerate(definition.rules):
        try:
            conditions.append(compile_condition(rule.when, names, lists))
        except ConditionError as error:
            raise SettingError(("rules", n, "when"), f"rule {rule.name!r}: {error}.") from None
    return conditions


def reaches_threshold(scores: NDArray[Any], threshold: NDArray[Any] | float) -> NDArray[np.bool_]:
    """Which scores a model would flag by itself."""
    return scores >= threshold
