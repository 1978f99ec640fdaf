"""The columns of the archive's tables. In memory their times are ticks; in files, timestamps."""

import pyarrow as pa

from ...streams.records import TimeAxis
from ...streams.windowing import WINDOWED
from ..engine import (
    ACCOUNT_SCORES,
    ALERTS,
    OUTCOME,
    REASONS,
    REVISIONS,
    RULE_HITS,
    SCORES,
    SUSPECTS,
)
from ..state import APPLIED_LABELS

# A row for each alert, and for each other payment through which a case's money was followed.
#   case_id: The case that it joined. A later row may merge that one into another.
#   merged: The cases that it brought into that one.
#   hops: The payments since the last alert on the money's way, itself included: 0 for an alert.
#   src, dst, links: Those that tie later alerts to the case. A hub is null.
#   case_alerts, case_amount: The case's totals with this row.
#   revised_in: For an alert that a revision raised, the window at whose close it did.
#   status: The payment's at that close. Only money that has moved is followed.
CASE_LOG = pa.schema(
    {
        "case_id": pa.string(),
        "merged": pa.list_(pa.string()),
        "alert": pa.bool_(),
        "hops": pa.int64(),
        "kind": pa.string(),
        "id": pa.string(),
        "src": pa.string(),
        "dst": pa.string(),
        "links": pa.list_(pa.string()),
        "time": pa.int64(),
        "amount": pa.float64(),
        "window": pa.int64(),
        "shard": pa.int64(),
        "case_alerts": pa.int64(),
        "case_amount": pa.float64(),
        "revised_in": pa.int64(),
        "status": pa.string(),
    }
)


_TEXT, _WHOLE, _REAL, _FLAG = pa.string(), pa.int64(), pa.float64(), pa.bool_()

_COUNTS = ("edges", "nodes", "labels", "parts", "late", "duplicates", "conflicts")
_COUNTS += ("scores", "alerts")
_SUMMARIES = pa.schema(
    {
        **dict.fromkeys(("window", "shard", "start", "end", *_COUNTS), _WHOLE),
        "in_sample": _FLAG,
        "model": _TEXT,
        "offsets": pa.map_(pa.int32(), pa.list_(_WHOLE)),
        "filters": pa.list_(pa.list_(_REAL)),
        "timings_ms": pa.map_(_TEXT, _REAL),
    }
)

# The tables to which a commit adds a Parquet file.
ARCHIVED: dict[str, pa.Schema] = {
    "edges": WINDOWED["edges"],
    "updates": WINDOWED["edges"],  # the later records of payments
    "nodes": WINDOWED["nodes"],
    "labels": WINDOWED["labels"],
    "applied_labels": APPLIED_LABELS,
    "scores": SCORES,
    "alerts": ALERTS,
    "revisions": REVISIONS,
    "account_scores": ACCOUNT_SCORES,
    "suspects": SUSPECTS,
    "case_log": CASE_LOG,
    "shadow_scores": SCORES,
    "rule_hits": RULE_HITS,  # the rows on which any rule fired
    "windows": _SUMMARIES,
    "collected": _SUMMARIES,  # windows as they closed while there was no model
    "rejected": pa.schema(
        {
            **dict.fromkeys(("reason", "detail", "topic"), _TEXT),
            "partition": pa.int32(),
            "offset": _WHOLE,
            "value": pa.binary(),
            "value_size": _WHOLE,
        }
    ),
    "gaps": pa.schema({"topic": _TEXT, "detail": _TEXT}),
    # The evolving state with which each window was scored, as safetensors.
    "model_states": pa.schema({"window": _WHOLE, "model": _TEXT, "state": pa.binary()}),
}

# The table that `serve` writes: the fields of a `Decision`, with those of its edge spread out.
DECISIONS = pa.schema(
    [
        *(each for each in WINDOWED["edges"] if each.name not in ("partition", "offset", "late")),
        *pa.schema(
            {
                "shard": _WHOLE,
                "decided_at": pa.timestamp("us", "UTC"),
                **OUTCOME,
                "reasons": REASONS,
                **dict.fromkeys(("score", "threshold", "block_threshold"), _REAL),
                **dict.fromkeys(("model", "policy"), _TEXT),
                "stale": _FLAG,
                "aggregates": pa.map_(_TEXT, _REAL),
                "inputs": pa.list_(pa.float32()),
            }
        ),
    ]
)

RESOLUTIONS = pa.schema(
    {
        "id": _TEXT,
        "shard": _WHOLE,
        "outcome": _TEXT,
        "who": _TEXT,
        "resolved_at": pa.timestamp("us", "UTC"),
    }
)

# The tables that `query` makes from the `MetadataStore`.
LOGGED: dict[str, pa.Schema] = {
    "alarms": pa.schema(
        {"shard": _WHOLE, "window": _WHOLE, **dict.fromkeys(("model", "signal", "detail"), _TEXT)}
    ),
    "jobs": pa.schema(
        {
            "id": _TEXT,
            "ended": pa.timestamp("us", "UTC"),
            "window": _WHOLE,
            "triggers": pa.list_(pa.struct([(n, _TEXT) for n in ("kind", "reason", "id")])),
            **dict.fromkeys(("outcome", "detail", "version", "run_id"), _TEXT),
        }
    ),
    "actions": pa.schema(
        {
            "id": _TEXT,
            "time": pa.timestamp("us", "UTC"),
            **dict.fromkeys(("who", "address", "action", "subject", "outcome", "detail"), _TEXT),
            **dict.fromkeys(("verified_as", "text"), _TEXT),
            "alerts": pa.list_(
                pa.struct(
                    [(name, _TEXT) for name in ("id", "case_id", "verdict")]
                    + [(name, _WHOLE) for name in ("shard", "window")]
                )
            ),
        }
    ),
}

_TIMES = ("time", "known_at", "start", "end")


def for_files(schema: pa.Schema, axis: TimeAxis) -> pa.Schema:
    """The schema for files: times become timestamps, which users' tools understand, or steps."""
    return pa.schema([f.with_type(axis.arrow_type) if f.name in _TIMES else f for f in schema])
