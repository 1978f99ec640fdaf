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
ALERTS = SCORES.append(pa.field("reasons", REASONS))
