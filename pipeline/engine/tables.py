"""The columns of the scores, alerts and suspects that the engine gives. Their times are ticks."""

from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from ...streams.records import PAYMENT_DETAILS

SCORES = pa.schema(
    {
        "kind": pa.string(),
        "id": pa.string(),
        "src": pa.string(),
        "dst": pa.string(),
        "time": pa.int64(),
        "window": pa.int64(),
        "shard": pa.int64(),
        "score": pa.float64(),
        "alert": pa.bool_(),
        "late": pa.bool_(),
        "in_sample": pa.bool_(),
        "model": pa.string(),
        "threshold": pa.float64(),
        "amount": pa.float64(),
        **PAYMENT_DETAILS,
    }
)
REASONS = pa.list_(pa.struct([("code", pa.string()), ("text", pa.string())]))
NAMES = pa.list_(pa.string())
# What the policy made of a row: its action, and the rules that fired with and without effect.
OUTCOME = {"action": pa.string(), "rules": NAMES, "shadow_rules": NAMES}
DECIDED = pa.unify_schemas([SCORES, pa.schema(OUTCOME)])
REVISED = {"previous": pa.float64(), "revised_in": pa.int64()}  # null in a first alert
REVISIONS = pa.unify_schemas([SCORES, pa.schema(REVISED)])
ALERTS = pa.unify_schemas(
    [SCORES, pa.schema({"reasons": REASONS, "action": pa.string(), "rules": NAMES, **REVISED})]
)
RULE_HITS = pa.schema(
    map(DECIDED.field, ["kind", "id", "time", "window", "shard", "amount", *OUTCOME])
)
ACCOUNT_SCORES = pa.schema(
    map(ALERTS.field, ["id", "window", "shard", "score", "alert", "reasons", "model"])
)
# A suspect as it stood after the close of the window `changed_in`. See `SUSPECT`.
SUSPECTS = pa.schema(
    [
        *map(SCORES.field, ["id", "src", "dst", "time", "amount", "late", "window", "shard"]),
        *map(SCORES.field, PAYMENT_DETAILS),
        *pa.schema(
            {
                "first_score": pa.float64(),
                "score": pa.float64(),
                "label": pa.int8(),
                "labelled_in": pa.int64(),
                "may_alert": pa.bool_(),
                **dict.fromkeys(("src_label", "dst_label"), pa.int8()),
                **dict.fromkeys(("src_counterparties", "dst_counterparties"), pa.float32()),
                "added_in": pa.int64(),
                "changed_in": pa.int64(),
            }
        ),
    ]
)


def raised_in(rows: pa.Table) -> Any:
    """For each alert or row of `case_log`, the window at whose close it was written."""
    return pc.coalesce(rows["revised_in"], rows["window"])
