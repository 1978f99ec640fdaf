"""What each rule has done lately: at windows' closes, and as `serve` decided."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ....streams.windowing import FOREVER
from ...archive import DecisionFiles
from ...cases import OUTCOME_WORDS, ArchivedOutcomes, Outcome
from ...config import Rule
from ...engine import RULE_HITS
from ...labels import Maturity
from ...policies import PolicyStore
from ...state import hash_ids
from .accounts import CONFIRMED
from .backend import AppContext
from .queries import Row, SqlCursor
from .window_range import WindowRange

# As in `rules test`, only the hits of mature windows count towards precision.
_BY_RULE = f"""
WITH withheld AS (
    FROM disputed UNION ALL SELECT id FROM alerts WHERE src IN ({CONFIRMED})
)
SELECT rule, count(*) AS hits, sum(abs(amount)) AS amount,
    count(*) FILTER (mature AND label = 1) AS fraud,
    count(*) FILTER (mature AND coalesce(label = 0, $presumed AND id NOT IN (FROM withheld)))
        AS licit,
    count(*) FILTER (NOT mature AND label = 1) AS young_fraud,
    count(*) FILTER (NOT mature AND label = 0) AS young_licit,
    sum(abs(amount)) FILTER (label = 1) AS fraud_amount,
    histogram(outcome) FILTER (label = 1) AS outcomes
FROM (
    SELECT *, "window" < $mature_before AS mature, unnest(rules || shadow_rules) AS rule
    FROM (SELECT DISTINCT * FROM hits)
)
GROUP BY rule
"""


@dataclass(frozen=True, slots=True)
class RuleResults:
    """The rules in force, and the hits of any rule by its name.

    Attributes:
        since: The first window that counts.
        presumed_licit: Whether the mature hits that nobody has labelled count as licit.
        at_close: The `hits`, their `amount`, the mature ones that were `fraud` and `licit`, the
            others as `young_fraud` and `young_licit`, and the `fraud_amount` and the
            `outcomes` of all that were fraud.
        at_arrival: The same, of the decisions of `serve`.
    """

    rules: tuple[Rule, ...]
    since: int | None
    presumed_licit: bool
    at_close: dict[str, Row]
    at_arrival: dict[str, Row]

    @property
    def retired(self) -> list[str]:
        """The rules that have hits, but are no longer in force."""
        return sorted({*self.at_close, *self.at_arrival} - {each.name for each in self.rules})


def read_rule_results(cursor: SqlCursor, context: AppContext) -> RuleResults:
    """The hits in the windows of live quality, and in those since."""
    from ...lifecycle.monitoring import as_labels_show  # which is slow to import

    archive, lasts = context.archive, context.index.last.values()
    config = as_labels_show(archive, context.config)
    policies = PolicyStore(archive.store, config)
    digest = next((each.policy for each in lasts), None)
    policy = policies.last_good() or (digest and policies.load(digest))
    maturity = Maturity.of(config)
    latest = cursor.row('SELECT max("window") AS last FROM windows')["last"]
    since = None if latest is None else latest + 1 - maturity.windows - config.periods.recent
    reach = WindowRange(-FOREVER if since is None else since, FOREVER)
    is_open = pc.field("undecided") == "open"
    # Every shard has all the labels.
    shard, commits = next(iter(reach.commits(cursor).items()), (0, range(0)))
    disputed = archive.for_shard(shard).select(commits, "labels", is_open, ["id"])
    flagged = {
        last.shard: ArchivedOutcomes.of(archive.for_shard(last.shard), last, reach.first)
        for last in lasts
    }

    def by_rule(hits: pa.Table) -> dict[str, Row]:
        now = min((each.progress.first_open for each in lasts), default=-FOREVER)
        hits = context.labels_of(cursor, hits)
        keys, outcomes = hash_ids(hits["id"]), np.full(len(hits), Outcome.MISSED)
        for shard, own in flagged.items():
            is_own = hits["shard"].to_numpy() == shard
            outcomes[is_own] = own.of_payments(keys[is_own])
        rows = cursor.rows(
            _BY_RULE,
            hits=hits.append_column(
                "outcome", pa.array(list(OUTCOME_WORDS.values())).take(outcomes)
            ),
            disputed=disputed,
            mature_before=now - maturity.windows,
            presumed=maturity.presume_licit,
        )
        return {each["rule"]: each for each in rows}

    names = [name for name in RULE_HITS.names if name != "kind"]
    fired = [pc.list_value_length(pc.field(name)) > 0 for name in ("rules", "shadow_rules")]
    return RuleResults(
        rules=policy.rules if policy else (),
        since=since,
        presumed_licit=maturity.presume_licit,
        at_close=by_rule(reach.select(cursor, archive, "rule_hits", names)),
        at_arrival=by_rule(
            DecisionFiles(archive).select(reach.rows & (fired[0] | fired[1]), names)
        ),
    )
