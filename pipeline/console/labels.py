"""Gives the labels in the console's index to `GroundTruth`, which decides those that hold."""

import numpy as np
import pyarrow as pa

from ...models.core.snapshot import UNLABELLED
from ...streams.windowing.spec import FOREVER
from ..archive.archive import Archive
from ..archive.commit import Commit
from ..archive.edge_finder import ArchiveEdgeFinder
from ..archive.reading import expired_labels
from ..config.config import Config
from ..labels.ground_truth import GroundTruth
from ..labels.precedence import LABEL, PRECEDENCE, label_records
from ..labels.subjects import Subjects
from .sql import Row, SqlCursor

_LISTED = 20

# Each shard delivers a label in a window of its own, so one may be in the index more than once.
_LIST = f"""
SELECT label, known_at, "window", own.who, own.time FROM (
    SELECT label, known_at, partition, "offset", max("window") AS "window" FROM labels
    WHERE id = $id GROUP BY ALL
) LEFT JOIN (SELECT partition, "offset", who, time FROM own_labels WHERE id = $id) AS own
    USING (partition, "offset")
ORDER BY {", ".join(f'"{name}" DESC' for name in PRECEDENCE)}
"""


class ShardLabels:
    """The labels of one shard's alerts and transactions.

    The rows that its methods take have an `id`, a `window` and a `time`.
    """

    def __init__(self, archive: Archive, config: Config) -> None:
        self._archive, self._config = archive, config
        self._find_edges = ArchiveEdgeFinder(archive)
        self._expired = np.empty(0, LABEL)

    def follow(self, last: Commit) -> None:
        """Move on to the shard's latest commit."""
        before = self._find_edges.last
        if before is None or before.base != last.base:
            self._expired = expired_labels(self._archive, last, self._config.task)
        self._find_edges.last = last

    def of(self, cursor: SqlCursor, rows: pa.Table) -> pa.Array:
        """The label that holds for each row, or null."""
        labels = self._truth(cursor, rows).held_for(Subjects.of(rows)).labels
        return pa.array(labels, mask=labels == UNLABELLED)

    def of_alerts(self, cursor: SqlCursor, alerts: pa.Table) -> pa.Array:
        """The label that holds for each alert. It is null if the alert follows a clearance."""
        held = self._truth(cursor, alerts).held_for(Subjects.of(alerts))
        return pa.array(held.labels, mask=(held.labels == UNLABELLED) | held.after_clearance)

    def listed(self, cursor: SqlCursor, alert: Row) -> list[Row]:
        """The latest labels about an alert, last first. A verdict has its `who` and its `time`."""
        rows = _as_table(alert)
        about = self._truth(cursor, rows).labels_about(Subjects.of(rows))
        wanted = set(about[["known_at", "window"]].tolist())
        labels = cursor.rows(_LIST, id=alert["id"])
        return [each for each in labels if (each["known_at"], each["window"]) in wanted][:_LISTED]

    def is_reused(self, alert: Row) -> bool:
        """Whether a later edge has the id of an alerted edge."""
        first = alert["window"] + self._config.history_config.label_horizon + 1
        keys = Subjects.of(_as_table(alert)).keys
        return alert["kind"] == "edge" and len(self._find_edges(keys, range(first, FOREVER))) > 0

    def _truth(self, cursor: SqlCursor, rows: pa.Table) -> GroundTruth:
        task = self._config.task
        found = cursor.table(
            "SELECT *, $task AS kind FROM labels SEMI JOIN wanted USING (id)",
            task=task,
            wanted=rows.select(["id"]),
        )
        return GroundTruth(
            self._config, [self._expired, label_records(found, task)], self._find_edges
        )


def _as_table(alert: Row) -> pa.Table:
    return pa.table({name: [alert[name]] for name in ("id", "window", "time")})
