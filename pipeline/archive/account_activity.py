"""Accounts' archived transactions, with their labels."""

from collections.abc import Collection, Sequence

import pyarrow as pa
import pyarrow.compute as pc

from ...models.core.snapshot import UNLABELLED
from ..labels.ground_truth import GroundTruth
from ..state.component import Transaction
from ..state.keys import hash_ids
from .archive import Archive
from .commit import Commit, files_of

COLUMNS = ["id", "src", "dst", "time", "amount", "window"]


def transactions(rows: pa.Table) -> list[Transaction]:
    return [Transaction(**row) for row in rows.to_pylist()]


def account_activity(archive: Archive, files: list[str], accounts: Collection[str]) -> pa.Table:
    """The `COLUMNS` of the edges in `files` that any of the accounts sent or received."""
    wanted = pa.array(list(accounts), pa.string())
    theirs = pc.field("src").isin(wanted) | pc.field("dst").isin(wanted)
    return archive.select(files, "edges", theirs, COLUMNS)


def labelled_as_of(
    archive: Archive, commits: Sequence[Commit], edges: pa.Table, window: int
) -> pa.Table:
    """`edges` with the `label` that history held for each when it scored `window`."""
    known = (pc.field("applied_window") <= window) & pc.field("id").isin(edges["id"].unique())
    applied = archive.select(files_of(commits, "applied_labels"), "applied_labels", known)
    truth = GroundTruth("edge", [applied.rename_columns({"applied_window": "window"})])
    labels = truth.of(hash_ids(edges["id"]), window)
    return edges.append_column("label", pa.array(labels, mask=labels == UNLABELLED))
