"""Gives the labels in the console's index to `GroundTruth`, which decides those that hold."""

from collections.abc import Iterable
from itertools import compress

import numpy as np
import pyarrow as pa

from ....models.core import UNLABELLED
from ....streams.windowing import FOREVER
from ...archive import Archive, ArchiveEdgeFinder, Commit, expired_labels
from ...config import Config
from ...labels import LABEL, PRECEDENCE, GroundTruth, Subjects, label_records
from ...state import hash_ids
from .queries import Row, SqlCursor, id_table

_LISTED = 20
_LATEST_FIRST = ", ".join(f'given."{name}" DESC' for name in PRECEDENCE)

# Each shard delivers a label in a window of its own, so one may be in the index more than once.
_LIST = f"""
SELECT given.label, given.known_at, given."window", who, verified, time FROM (
    SELECT label, known_at, partition, "offset", max("window") AS "window" FROM labels
    WHERE id = $id GROUP BY ALL
) AS given LEFT JOIN (FROM own_labels WHERE id = $id) USING (partition, "offset")
ORDER BY {_LATEST_FIRST}
"""
_LATEST = f"""
SELECT id, given.label, given.known_at, who, verified, time,
    partition || '.' || "offset" AS version
FROM (FROM labels WHERE id IN (SELECT id FROM wanted)) AS given
LEFT JOIN own_labels USING (id, partition, "offset")
QUALIFY row_number() OVER (PARTITION BY id ORDER BY {_LATEST_FIRST}) = 1
"""


def latest_labels(cursor: SqlCursor, ids: Iterable[str]) -> dict[str, Row]:
    """The latest label on each of some ids that has any. A verdict has its `who` and its `time`.

    Its `version` tells it from every other label, so that a form can say what its page showed.
    """
    return {row["id"]: row for row in cursor.rows(_LATEST, wanted=id_table(ids))}


def add_authors(cursor: SqlCursor, alerts: list[Row]) -> None:
    """Give each alert the `version` of its latest label and, if that holds, it as `latest`."""
    labels = latest_labels(cursor, (each["id"] for each in alerts))
    for alert in alerts:
        latest = labels.get(alert["id"], {})
        holds = alert["label"] is not None and latest.get("label") == alert["label"]
        alert.update(version=latest.get("version", ""), latest=latest if holds else None)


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
            self._expired = expired_labels(self._archive, last, self._config)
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
        rows = pa.table({name: [alert[name]] for name in ("id", "window", "time")})
        about = self._truth(cursor, rows).labels_about(Subjects.of(rows))
        wanted = set(about[["known_at", "window"]].tolist())
        labels = cursor.rows(_LIST, id=alert["id"])
        return [each for each in labels if (each["known_at"], each["window"]) in wanted][:_LISTED]

    def reused(self, alerts: list[Row]) -> list[str]:
        """The ids of those alerted edges whose ids a later edge has too."""
        horizon, found = self._config.history_config.label_horizon, []
        for window in {each["window"] for each in alerts if each["kind"] == "edge"}:
            ids = [each["id"] for each in alerts if each["window"] == window]
            keys = hash_ids(pa.array(ids))
            later = self._find_edges(keys, range(window + horizon + 1, FOREVER))
            found += compress(ids, np.isin(keys, later.keys))
        return found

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
