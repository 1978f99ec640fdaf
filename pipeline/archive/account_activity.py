"""Accounts' archived transactions, with their labels."""

from collections.abc import Collection

import pyarrow as pa
import pyarrow.compute as pc

from ...models.core.snapshot import UNLABELLED
from ..labels.edge_labels import labels_in_history
from ..labels.subjects import Subjects
from ..state.component import Transaction
from .archive import Archive

COLUMNS = ["id", "src", "dst", "time", "amount", "window"]


def transactions(rows: pa.Table) -> list[Transaction]:
    """One record for each row of a table with the `COLUMNS`, and perhaps a `label`."""
    return [Transaction(**row) for row in rows.to_pylist()]


def account_activity(archive: Archive, commits: range, accounts: Collection[str]) -> pa.Table:
    """The `COLUMNS` of the edges in `commits` that any of the accounts sent or received."""
    wanted = pa.array(list(accounts), pa.string())
    involved = pc.field("src").isin(wanted) | pc.field("dst").isin(wanted)
    return archive.select(commits, "edges", involved, COLUMNS)


def labelled_as_of(
    archive: Archive, commits: range, edges: pa.Table, window: int, *, horizon: int
) -> pa.Table:
    """Add to `edges` the `label` that history held for each when `window` was scored.

    `horizon` is `history.label_horizon`, in windows.
    """
    known = (pc.field("applied_window") <= window) & pc.field("id").isin(edges["id"].unique())
    applied = archive.select(commits, "applied_labels", known)
    labels = labels_in_history(applied, Subjects.of(edges), horizon)
    return edges.append_column("label", pa.array(labels, mask=labels == UNLABELLED))
