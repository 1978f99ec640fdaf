"""The columns of the scores and the alerts that the engine gives. Their times are ticks."""

import pyarrow as pa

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
    }
)
REASONS = pa.list_(pa.struct([("code", pa.string()), ("text", pa.string())]))
NAMES = pa.list_(pa.string())
# What the policy made of a row: its action, and the rules that fired with and without effect.
OUTCOME = {"action": pa.string(), "rules": NAMES, "shadow_rules": NAMES}
DECIDED = pa.unify_schemas([SCORES, pa.schema(OUTCOME)])
ALERTS = pa.unify_schemas(
    [SCORES, pa.schema({"reasons": REASONS, "action": pa.string(), "rules": NAMES})]
)
RULE_HITS = pa.schema(
    map(DECIDED.field, ["kind", "id", "time", "window", "shard", "amount", *OUTCOME])
)
