"""Reads the archive's rows back as windows and labels."""

from collections.abc import Container, Iterable, Iterator
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ...models.core import UNLABELLED
from ...streams.errors import StorageError
from ...streams.records import INPUTS, Input, canonical_categories, columns
from ...streams.windowing import NEVER, WINDOWED, Window, in_window_order, split_by_window
from ..config import Config, require_same
from ..labels import LABEL
from ..state import AccountState, Records
from .archive import Archive
from .commit import Commit
from .runs import open_table


def closed_windows(archive: Archive, commits: Iterable[Commit]) -> Iterator[Window]:
    """The windows that some commits closed, in order, as history is to be given them again."""
    empty = [WINDOWED[kind].empty_table() for kind in INPUTS]
    for commit in commits:
        parts = [dict(split_by_window(inputs_of(archive, commit, kind))) for kind in INPUTS]
        for index in sorted({index for part in parts for index in part}):
            yield Window(
                index, *(part.get(index, none) for part, none in zip(parts, empty, strict=True))
            )


def inputs_of(archive: Archive, commit: Commit, kind: Input) -> pa.Table:
    """The records of one input that a commit's windows took in. Among the edges are the updates."""
    rows = archive.rows(commit, kind)
    if kind != "edges" or "updates" not in commit.tables:
        return rows
    return in_window_order(kind, pa.concat_tables([rows, archive.rows(commit, "updates")]))


def expired_labels(archive: Archive, last: Commit, config: Config) -> Records:
    """The accounts' labels that history held when retention removed the commits that had them."""
    if last.base is None or config.task == "edge":
        return np.empty(0, LABEL)
    table = open_table(archive.store, last.base, AccountState.name, config.history_config)
    accounts = np.concatenate([part[part["label"] != UNLABELLED] for part in table.records()])
    labels = np.empty(len(accounts), LABEL)
    for name in ("key", "known_at", "label"):
        labels[name] = accounts[name]
    labels["window"] = NEVER
    return labels


def with_canonical_categories(window: Window) -> Window:
    """An archived window with its categories spelt as the stream spells them from now on.

    An archive may hold other spellings. History is recovered and verified from those, but a new
    model must learn the ones that it will be given.
    """
    return replace(window, edges=_canonical(window.edges), nodes=_canonical(window.nodes))


def _canonical(rows: pa.Table) -> pa.Table:
    texts = pc.list_flatten(rows["categories"].combine_chunks())
    if not len(texts):
        return rows
    lists = columns.in_rows(canonical_categories(texts), len(rows), len(texts) // len(rows))
    return rows.set_column(rows.column_names.index("categories"), "categories", lists)


def open_rows(archive: Archive, commit: Commit, kind: Input, skip: Container[str] = ()) -> pa.Table:
    """The edges, nodes or labels in open windows at a commit. Files in `skip` are not read."""
    parts = [
        archive.read(file, kind) for file in commit.open_rows.get(kind, []) if file not in skip
    ]
    rows = pa.concat_tables([WINDOWED[kind].empty_table(), *parts])
    return rows.filter(pc.field("window") >= commit.progress.first_open)


def not_yet_due(commit: Commit) -> set[str]:
    """The spilled files that hold nothing for the oldest open window. They may be very many."""
    return {file for file, first in commit.spilled.items() if first > commit.progress.first_open}


def last_with_open_rows(
    archive: Archive, kind: Input, *, only_due: bool = False
) -> tuple[Commit | None, pa.Table]:
    """The last commit, and the edges, nodes or labels that wait in its open windows.

    With `only_due`, rows after the oldest open window may be left out.
    """
    while last := archive.last():
        try:
            return last, open_rows(archive, last, kind, not_yet_due(last) if only_due else ())
        except StorageError:
            if archive.last() == last:  # else a running worker has replaced those files
                raise
    return None, WINDOWED[kind].empty_table()


def settled_view(archive: Archive) -> tuple[list[Commit], pa.Table]:
    """The commits so far, and the labels that wait in their open windows."""
    last, waiting = last_with_open_rows(archive, "labels")
    return list(archive.commits(last)) if last else [], waiting


def require_same_stream(commit: Commit, config: Config) -> None:
    """Refuse a commit that was made under other window, state or sharding settings."""
    remedy = "make a new home with them, and fill it with `deftstream rebuild --from` this one"
    require_same(commit.fingerprint, config.archive_fingerprint, "The stream's state", remedy)
