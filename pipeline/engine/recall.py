"""Brings the recent payments of an account that has just been confirmed into the suspect graph.

Most of them looked harmless, so the graph lacks them, and history has no ids. They are found among
the stream's own scores.
"""

from collections import deque
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ...models.core import UNLABELLED
from ...streams.records import PAYMENT_DETAILS, columns
from ...streams.windowing import NEVER
from ..labels import label_codes, of_kind
from ..state import WindowContext, find, hash_ids, magnitudes, stored_counterparties
from ..suspects import ENDS, SUSPECT, SuspectGraph
from .history import History
from .suspects import as_log
from .tables import SCORES, SUSPECTS

_OF_A_SIDE = 24  # an account's latest payments made, and as many received

RECALLED = pa.schema(
    map(
        SCORES.field,
        [
            "id",
            "src",
            "dst",
            "time",
            "amount",
            *PAYMENT_DETAILS,
            "late",
            "window",
            "score",
            "in_sample",
        ],
    )
)


class ScoredPayments(NamedTuple):
    """Some `RECALLED` rows, and the ids of payments on which no alert may be raised any more."""

    rows: pa.Table
    settled: Any


_NO_SUSPECTS = SUSPECTS.empty_table()

# Selects archived payments, given the first window that is wanted.
ReadArchived = Callable[[int, pc.Expression], ScoredPayments]


class RecentScores:
    """The scores of the latest windows: in memory, until their owner says that they are archived.

    Args:
        over: The windows after its own in which a payment may be recalled.
    """

    def __init__(self, over: int) -> None:
        self._over = over
        self._windows: deque[tuple[int, ScoredPayments]] = deque()
        self._archived: ReadArchived | None = None

    def add(self, window: int, decided: pa.Table, alerts: pa.Table, *, may_alert: bool) -> None:
        """Remember a window's `DECIDED` rows, and the alerts that were raised at its close."""
        ruled = pc.greater(pc.list_value_length(decided["rules"]), pa.scalar(0))
        settled = decided["id"].filter(ruled) if may_alert else decided["id"]
        settled = pa.chunked_array([*settled.chunks, *alerts["id"].chunks], pa.string())
        self._windows.append((window, ScoredPayments(decided.select(RECALLED.names), settled)))
        while self._windows[0][0] <= window - self._over:
            self._windows.popleft()

    def archived(self, before: int, read: ReadArchived) -> None:
        """Let go of the windows before one. From now on `read` selects from those."""
        self._archived = read
        while self._windows and self._windows[0][0] < before:
            self._windows.popleft()

    def recall(
        self, graph: SuspectGraph, context: WindowContext, history: History, shard: int
    ) -> pa.Table:
        """The suspects that a window's labels on accounts add to the graph, as rows of its log.

        They do not have those labels yet, which the window's look gives them.
        """
        labels, index = of_kind(context.applied_labels, "node"), context.window.index
        if not len(labels) or not len(accounts := labels["id"].filter(label_codes(labels) == 1)):
            return _NO_SUSPECTS
        accounts = accounts.combine_chunks()
        rows, settled = self._select(accounts, index - self._over)
        rows = _latest_of(rows, accounts)
        rows = rows.filter(~np.isin(hash_ids(rows["id"]), graph.records["key"]))
        rows = rows[-(graph.limits.most // 2) :]

        records = np.zeros(len(rows), SUSPECT)
        for name in ("time", "window", "score"):
            records[name] = columns.array(rows, name)
        records["first"], records["added_in"] = records["score"], index
        records["amount"] = magnitudes(columns.array(rows, "amount"))
        records["label"] = history.edges.store.get(hash_ids(rows["id"]))["label"]
        records["labelled_in"] = np.where(records["label"] == UNLABELLED, NEVER, index)
        is_settled = pc.or_(pc.is_in(rows["id"], settled), rows["in_sample"])
        records["may_alert"] = ~np.asarray(is_settled)
        for end in ENDS:
            keys = hash_ids(rows[end])
            records[f"{end}_counterparties"] = stored_counterparties(history.components, keys)
            own = history.accounts.with_labels(keys)
            is_confirmed = (own["label"] == 1) & (find(np.unique(hash_ids(accounts)), keys) < 0)
            is_cleared = (own["label"] == 0) & (own["known_at"] >= records["time"])
            records[f"{end}_label"] = np.select([is_confirmed, is_cleared], [1, 0], UNLABELLED)
        return as_log(records, rows, shard, index)

    def _select(self, accounts: pa.Array, first: int) -> ScoredPayments:
        where = pc.field("src").isin(accounts) | pc.field("dst").isin(accounts)
        where &= pc.field("window") >= first
        parts = [self._archived(first, where)] if self._archived else []
        held = pa.concat_tables([RECALLED.empty_table(), *(each.rows for _, each in self._windows)])
        settled = (each.settled for each in [*parts, *(each for _, each in self._windows)])
        return ScoredPayments(
            pa.concat_tables([*(each.rows for each in parts), held.filter(where)]),
            pa.chunked_array([ids for each in settled for ids in each.chunks], pa.string()),
        )


def _latest_of(rows: pa.Table, accounts: pa.Array) -> pa.Table:
    """Each account's latest payments on each side, in the order in which they were scored."""
    rows = rows.sort_by([(name, "ascending") for name in ("window", "time", "id")])
    keys, kept = np.unique(hash_ids(accounts)), np.zeros(len(rows), bool)
    for end in ENDS:
        account = find(keys, hash_ids(rows[end]))
        order = np.argsort(account, kind="stable")
        from_last = np.searchsorted(account[order], account[order], "right") - np.arange(len(rows))
        kept[order[(account[order] >= 0) & (from_last <= _OF_A_SIDE)]] = True
    return rows.filter(kept)
