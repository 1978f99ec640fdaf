"""What each wording of each rule has done lately: at windows' closes, and as `serve` decided."""

import hashlib
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from .....streams.errors import StorageError
from .....streams.windowing import FOREVER
from ....archive import DecisionFiles
from ....cases import OUTCOME_WORDS, ArchivedOutcomes, Outcome
from ....config import Rule
from ....engine import NO_RULES, RULE_HITS
from ....labels import Maturity
from ....policies import PolicyStore
from ....state import hash_ids
from ..accounts import CONFIRMED
from ..backend import AppContext
from ..queries import QueryString, Queue, Row, SqlCursor
from ..window_range import WindowRange

Moment = Literal["close", "arrival"]

_COLUMNS = [name for name in RULE_HITS.names if name != "kind"]
_WORDINGS = pa.schema(dict.fromkeys(("policy", "rule", "wording"), pa.string()))
# Each run of a shard's commits that were made under one policy.
_RUNS = """
SELECT any_value(policy) AS policy, min(sequence) AS start, max(sequence) + 1 AS stop FROM (
    SELECT *, sequence - row_number() OVER (PARTITION BY policy ORDER BY sequence) AS run
    FROM commits WHERE shard = $shard AND sequence >= $start
) GROUP BY policy, run
"""
# A row for each hit of each rule. Two servers may have decided on one payment.
_HITS = f"""
WITH withheld AS (FROM disputed UNION ALL SELECT id FROM alerts WHERE src IN ({CONFIRMED}))
SELECT DISTINCT id, time, shard, amount, label, outcome, rule, coalesce(wording, '') AS wording,
    "window" >= $mature_before AS young,
    coalesce(label = 0, $presumed AND NOT young AND id NOT IN (FROM withheld)) AS licit
FROM (SELECT *, unnest(rules || shadow_rules) AS rule FROM hits)
LEFT JOIN wordings USING (policy, rule)
"""
# As in `rules test`, only the hits of mature windows count towards precision.
_BY_RULE = """
SELECT rule, wording, count(*) AS hits, sum(abs(amount)) AS amount,
    count(*) FILTER (NOT young AND label = 1) AS fraud,
    count(*) FILTER (NOT young AND licit) AS licit,
    count(*) FILTER (young AND label = 1) AS young_fraud,
    count(*) FILTER (young AND licit) AS young_licit,
    sum(abs(amount)) FILTER (label = 1) AS fraud_amount,
    histogram(outcome) FILTER (label = 1) AS outcomes
FROM found GROUP BY rule, wording
"""


def wording_of(rule: Rule) -> str:
    """Tells a rule from others of its name that fire on other rows, or do something else."""
    return hashlib.sha256(repr((rule.when.split(), rule.action, rule.shadow)).encode()).hexdigest()[
        :8
    ]


@dataclass(frozen=True, slots=True)
class RuleHits:
    """One wording of a rule, and its hits.

    Attributes:
        rule: None if the archive does not have the policy that it was part of.
        by_moment: The `hits`, their `amount`, the mature ones that were `fraud` and `licit`, the
            others as `young_fraud` and `young_licit`, and the `fraud_amount` and the `outcomes` of
            all that were fraud.
    """

    name: str
    wording: str
    rule: Rule | None
    in_force: bool
    by_moment: dict[Moment, Row]


@dataclass(frozen=True, slots=True)
class RuleResults:
    """The rules in force, and then the earlier ones that have hits.

    Attributes:
        since: The first window that counts.
        presumed_licit: Whether the mature hits that nobody has labelled count as licit.
    """

    rules: list[RuleHits]
    since: int | None
    presumed_licit: bool


@dataclass(frozen=True, slots=True)
class HitFilters(QueryString):
    rule: str = ""
    wording: str = ""
    at: Moment = "close"
    view: Literal["all", "fraud", "licit"] = "all"
    page: int = 1


def read_rule_results(cursor: SqlCursor, context: AppContext, only: str | None) -> RuleResults:
    """The hits in the windows of live quality and in those since, of all rules or of `only` one."""
    reader = _HitReader(cursor, context)
    found = {
        (each.name, wording_of(each)): RuleHits(each.name, wording_of(each), each, True, {})
        for each in _in_force(context)
    }
    moments: tuple[Moment, ...] = ("close", "arrival")
    for at in moments:
        for row in cursor.rows(f"{_BY_RULE} ORDER BY rule, max(time) DESC", found=reader.hits(at)):
            key = row["rule"], row["wording"]
            earlier = RuleHits(*key, reader.rules.get(key), False, {})
            found.setdefault(key, earlier).by_moment[at] = row
    rules = [each for each in found.values() if only in (None, each.name)]
    return RuleResults(rules, reader.since, reader.maturity.presume_licit)


def read_hits(cursor: SqlCursor, context: AppContext, filters: HitFilters) -> Queue:
    """The payments behind one of those counts, the latest first."""
    found, own = (
        _HitReader(cursor, context).hits(filters.at),
        "FROM found WHERE rule = $rule AND wording = $wording",
    )
    views = {"all": "true", "fraud": "label = 1", "licit": "licit"}
    named = {"rule": filters.rule, "wording": filters.wording}
    return Queue.read(cursor, own, views, filters, "time DESC, id", found=found, **named)


def _in_force(context: AppContext) -> tuple[Rule, ...]:
    changes = context.rule_changes
    if changes.book().version and not changes.file_holds():
        return tuple(changes.book().rules.values())
    if last_good := PolicyStore(context.archive.store, context.config).last_good():
        return last_good.rules
    return context.rules_of_policy(next((c.policy for c in context.index.last.values()), NO_RULES))


class _HitReader:
    """Reads the hits, each with its label and with the wording that its rule had at the time.

    Attributes:
        rules: Those that have been met, by their name and their wording.
    """

    def __init__(self, cursor: SqlCursor, context: AppContext) -> None:
        from ....lifecycle.monitoring import as_labels_show  # which is slow to import

        self._cursor, self._context, self._lasts = cursor, context, context.index.last.values()
        config = as_labels_show(context.archive, context.config)
        self.maturity, self.rules = Maturity.of(config), dict[tuple[str, str], Rule]()
        latest = cursor.row('SELECT max("window") AS last FROM windows')["last"]
        self.since = (
            None if latest is None else latest + 1 - self.maturity.windows - config.periods.recent
        )
        self._reach = WindowRange(-FOREVER if self.since is None else self.since, FOREVER)
        self._commits, archive = self._reach.commits(cursor), context.archive
        # Every shard has all the labels.
        shard, commits = next(iter(self._commits.items()), (0, range(0)))
        is_open = pc.field("undecided") == "open"
        self._disputed = archive.for_shard(shard).select(commits, "labels", is_open, ["id"])
        self._flagged = {
            last.shard: ArchivedOutcomes.of(archive.for_shard(last.shard), last, self._reach.first)
            for last in self._lasts
        }

    def hits(self, at: Moment) -> pa.Table:
        rows = self._at_close() if at == "close" else self._at_arrival()
        rows = self._context.labels_of(self._cursor, rows)
        keys, outcomes = hash_ids(rows["id"]), np.full(len(rows), Outcome.MISSED)
        for shard, own in self._flagged.items():
            is_own = rows["shard"].to_numpy() == shard
            outcomes[is_own] = own.of_payments(keys[is_own])
        now = min((each.progress.first_open for each in self._lasts), default=-FOREVER)
        return self._cursor.table(
            _HITS,
            hits=rows.append_column("outcome", pa.array(list(OUTCOME_WORDS)).take(outcomes)),
            wordings=self._wordings(rows["policy"].unique().to_pylist()),
            disputed=self._disputed,
            mature_before=now - self.maturity.windows,
            presumed=self.maturity.presume_licit,
        )

    def _at_close(self) -> pa.Table:
        def under(policy: str, rows: pa.Table) -> pa.Table:
            return rows.append_column("policy", pa.repeat(policy, len(rows)))

        parts = [under("", RULE_HITS.empty_table().select(_COLUMNS))]
        for shard, commits in self._commits.items():
            archive = self._context.archive.for_shard(shard)
            for run in self._cursor.rows(_RUNS, shard=shard, start=commits.start):
                own = range(run["start"], run["stop"])
                parts.append(
                    under(
                        run["policy"], archive.select(own, "rule_hits", self._reach.rows, _COLUMNS)
                    )
                )
        return pa.concat_tables(parts)

    def _at_arrival(self) -> pa.Table:
        fired = [pc.list_value_length(pc.field(name)) > 0 for name in ("rules", "shadow_rules")]
        wanted = self._reach.rows & (fired[0] | fired[1])
        return DecisionFiles(self._context.archive).select(wanted, [*_COLUMNS, "policy"])

    def _wordings(self, policies: list[Any]) -> pa.Table:
        rows = []
        for digest in policies:
            with suppress(StorageError):  # a server may have yet to archive it
                for rule in self._context.rules_of_policy(digest):
                    self.rules[rule.name, wording_of(rule)] = rule
                    rows.append({"policy": digest, "rule": rule.name, "wording": wording_of(rule)})
        return pa.Table.from_pylist(rows, _WORDINGS)
