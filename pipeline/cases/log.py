"""The table `case_log`, in which the worker records how it has gathered alerts into cases."""

from collections import defaultdict

import pyarrow as pa

from ...streams.records.types import CaseUpdate

# A row for each alert, and for each other payment through which a case's money was followed.
#   case_id: The case that it joined. A later row may merge that one into another.
#   merged: The cases that it brought into that one.
#   hops: The payments since the last alert on the money's way, itself included: 0 for an alert.
#   src, dst, links: Those that tie later alerts to the case. A hub is null.
#   case_alerts, case_amount: The case's totals with this row.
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
    }
)


def updates_in(log: pa.Table) -> list[CaseUpdate]:
    """The records for the topic `cases`: one for each case that has changed in each window.

    An alert is `added` to the case that it joined, even if that is merged in the same window.
    """
    added, merged, totals, into = defaultdict(list), defaultdict(list), {}, {}
    wanted = ["shard", "window", "case_id", "id", "merged", "case_alerts", "case_amount"]
    alerts = log.filter(log["alert"]).select(wanted).to_pydict()
    for shard, window, case_id, id, others, count, amount in zip(*alerts.values(), strict=True):
        for other in others:
            totals[other, shard, window], into[other, shard, window] = (0, 0.0), case_id
        key = case_id, shard, window
        added[key].append(id)
        merged[key] += others
        totals[key] = count, round(amount, 6)
    updates = []
    for key, (count, amount) in totals.items():
        case_id, shard, window = key
        change = added[key], merged[key], count, amount, into.get(key)
        updates.append(CaseUpdate(case_id, shard, window, *change))
    return updates
