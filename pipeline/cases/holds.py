"""The payments that `serve` has held, as alerts in cases of their own.

The worker gathers cases only as windows close, and a held payment cannot wait for that. So each is
a case at once, whose id follows from the payment's. If its window's close raises an alert on it,
that alert takes its place, and the case becomes part of the worker's.
"""

from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from ..archive import key_of
from ..engine import ALERTS


def held_alerts(decisions: pa.Table) -> pa.Table:
    """Some `HELD` decisions as rows of `alerts`, each with its `case_id`."""
    count, rows = (
        len(decisions),
        dict[str, Any](zip(decisions.column_names, decisions.columns, strict=True)),
    )
    constants = {"kind": "edge", "alert": True, "late": False, "in_sample": False}
    rows |= {name: pa.repeat(value, count) for name, value in constants.items()}
    rows |= {name: pa.nulls(count) for name in ("previous", "revised_in")}
    for name, with_no_model in (("model", ""), ("score", 0.0), ("threshold", 1.0)):
        rows[name] = rows[name].fill_null(with_no_model)
    # A request is an attempt, whatever it says.
    is_blocked, status = pc.equal(rows["action"], pa.scalar("block")), rows["status"]
    status = pc.if_else(
        pc.equal(status, pa.scalar("completed")), pa.scalar(None, pa.string()), status
    )
    rows["status"] = pc.if_else(is_blocked, "declined", status)
    keys = map(key_of, rows["shard"].to_pylist(), rows["id"].to_pylist())
    ids = pa.array([f"H-{key[-12:].upper()}" for key in keys], pa.string())
    alerts = pa.table([rows[each.name].cast(each.type) for each in ALERTS], names=ALERTS.names)
    return alerts.append_column("case_id", ids)
