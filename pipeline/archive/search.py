"""Finds accounts, links and edges in the archive's rows, and an account's transactions."""

from collections.abc import Collection, Iterator, Mapping
from threading import Lock
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from ...models.core import UNLABELLED
from ...streams.errors import StorageError
from ...streams.records import PAYMENT_DETAILS, canonical_id, in_form, printed_forms
from ..conditions import id_form
from ..config import Config
from ..labels import Subjects, labels_in_history, matches
from ..state import Keys, Transaction
from .archive import Archive
from .commit import Commit
from .windows import last_with_open_rows, open_rows


def archived_forms(id: str, config: Config) -> list[str]:
    """The forms that the archive may have of an id, as a user knows it."""
    return [form for forms in forms_by_prefix(id, config).values() for form in forms]


def forms_by_prefix(id: str, config: Config) -> dict[str, list[str]]:
    """An id's `archived_forms`, by each prefix that it may have. A prefix is one account.

    A home that does not store every id in its canonical form may have any usual spelling.
    """
    form = id_form(*config.edges.prefixes.values())
    prefix = form.prefix_of(id.lstrip())
    bare = id.lstrip().removeprefix(prefix) if prefix else id
    canonical = canonical_id(bare) or bare
    printed = printed_forms(canonical)
    spellings = [bare, canonical, *printed, *map(str.upper, printed), *map(str.lower, printed)]
    stored = dict.fromkeys(in_form(each, config.edges.normalise_ids) or each for each in spellings)
    prefixes = [prefix] if prefix else ["", *form.prefixes]
    return {before: [before + each for each in stored] for before in prefixes}


def involves(rows: pa.Table, ids: Collection[str]) -> NDArray[np.bool_]:
    """Which rows of any archived table have one of some ids as an account or as a link."""
    wanted, found = pa.array(list(ids), pa.string()), np.zeros(len(rows), bool)
    for name, is_account in _account_columns(rows).items():
        found |= np.asarray(pc.is_in(rows[name], wanted)) & is_account
    if "links" in rows.column_names:
        links = rows["links"].combine_chunks()
        named = pc.is_in(pc.list_flatten(links), wanted)
        found[pc.list_parent_indices(links).filter(named).to_numpy()] = True
    return found


def ids_in(rows: pa.Table) -> set[Any]:
    """The accounts and the links in any archived table."""
    found = [rows[name].filter(is_account) for name, is_account in _account_columns(rows).items()]
    found += [pc.list_flatten(rows["links"])] if "links" in rows.column_names else []
    return {id for each in found for id in each.unique().to_pylist()}


def with_ids(rows: pa.Table, new: Mapping[str, str]) -> pa.Table:
    """Any archived table, with some accounts and links renamed."""
    old_ids, new_ids = pa.array(list(new), pa.string()), pa.array(list(new.values()), pa.string())

    def renamed(ids: Any) -> Any:
        return pc.coalesce(new_ids.take(pc.index_in(ids, old_ids)), ids)

    for name, is_account in _account_columns(rows).items():
        ids = rows[name].combine_chunks()
        rows = with_column(rows, name, pc.if_else(pa.array(is_account), renamed(ids), ids))
    if "links" in rows.column_names:
        links: Any = rows["links"].combine_chunks()
        rows = with_column(
            rows, "links", pa.ListArray.from_arrays(links.offsets, renamed(links.values))
        )
    return rows


def _account_columns(rows: pa.Table) -> dict[str, NDArray[np.bool_]]:
    """The columns that may name an account, each with the rows in which it does."""
    names, every = rows.column_names, np.ones(len(rows), bool)
    found = {name: every for name in ("src", "dst") if name in names}
    if "kind" in names:
        found["id"] = np.asarray(pc.equal(rows["kind"], pa.scalar("node")))
    elif "id" in names and "src" not in names:
        found["id"] = every
    return found


def with_column(rows: pa.Table, name: str, values: Any) -> pa.Table:
    field = rows.schema.field(name)
    return rows.set_column(rows.column_names.index(name), field, values.cast(field.type))


_CACHED_EDGES = 5_000_000  # of 24 bytes each


class ArchiveEdgeFinder:
    """An `EdgeFinder` over one shard. Threads may share it, and its cache of files.

    Attributes:
        last: The commit up to which it reads, that commit's open windows included. A caller that
            follows the archive moves it on.
    """

    def __init__(self, archive: Archive, last: Commit | None = None) -> None:
        self._archive, self.last = archive, last
        self._cache: dict[str, Subjects] = {}
        self._cached_edges, self._lock = 0, Lock()

    def __call__(self, keys: Keys, windows: range) -> Subjects:
        parts = self._parts(windows)
        return Subjects.concat(part.take(matches(keys, part.keys)[1]) for part in parts)

    def _parts(self, windows: range) -> Iterator[Subjects]:
        if (last := self.last) is None or windows.start > last.progress.first_open:
            return
        if windows.stop > last.progress.first_open:
            try:
                open_edges = open_rows(self._archive, last, "edges")
            except StorageError:  # a running worker has replaced those files
                newer, open_edges = last_with_open_rows(self._archive, "edges")
                last = newer or last
            yield Subjects.of(open_edges).sorted_by_key()
        for commit in self._archive.commits_from(last, windows.start):
            if "edges" in commit.tables:
                with self._lock:
                    edges = self._read(commit)
                yield edges
            if commit.progress.first_open >= windows.stop:
                return

    def _read(self, commit: Commit) -> Subjects:
        if (edges := self._cache.get(file := commit.tables["edges"])) is None:
            rows = self._archive.rows(commit, "edges")
            edges = self._cache[file] = Subjects.of(rows).sorted_by_key()
            self._cached_edges += len(edges)
            while self._cached_edges > _CACHED_EDGES:
                self._cached_edges -= len(self._cache.pop(next(iter(self._cache))))
        return edges


ACTIVITY_COLUMNS = ["id", "src", "dst", "time", "amount", *PAYMENT_DETAILS, "window"]


def transactions(rows: pa.Table) -> list[Transaction]:
    """One record for each row of a table with the `ACTIVITY_COLUMNS`, and perhaps a `label`."""
    return [Transaction(**row) for row in rows.to_pylist()]


def account_activity(archive: Archive, commits: range, accounts: Collection[str]) -> pa.Table:
    """The `ACTIVITY_COLUMNS` of the edges in `commits` that any of the accounts paid or got."""
    wanted = pa.array(list(accounts), pa.string())
    involved = pc.field("src").isin(wanted) | pc.field("dst").isin(wanted)
    return archive.select(commits, "edges", involved, ACTIVITY_COLUMNS)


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
