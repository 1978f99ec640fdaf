"""Saves the rows of open windows with each commit, and reads them back.

They are kept in the archive because Kafka's retention may be shorter than a window.
"""

from collections.abc import Callable

import pyarrow as pa

from ...streams.records.columns import INPUTS
from ...streams.windowing.windower import Windower
from ..archive.archive import Archive
from ..archive.commit import Commit
from ..archive.reading import open_rows

_MOST_FILES = 64  # for each kind of input


def save(
    windower: Windower,
    last: Commit | None,
    add_file: Callable[[str, pa.Table], str],
    *,
    closed_any: bool,
) -> dict[str, list[str]]:
    """Add the open rows to the commit after `last`, and return all their files, by kind.

    Only new rows are written, unless most of what the old files hold is likely to be closed.

    Args:
        add_file: Adds a file of a given name to the commit, and returns its path.
        closed_any: Whether the commit closes any window.
    """

    def add_spilled(rows: pa.Table) -> str:
        return add_file(f"spilled-{len(windower.spilled)}.parquet", rows)

    saved, was_spilled = {}, last.spilled if last else {}
    for kind in INPUTS:
        earlier = last.open_rows.get(kind, []) if last else []
        files = [file for file in earlier if file not in was_spilled]
        spilled = [file for file in earlier if file in windower.spilled]
        newly_spilled = windower.spill(kind, add_spilled)
        rows = windower.unsaved_rows(kind)
        mostly_new = windower.count(kind) <= 2 * len(rows)
        if newly_spilled or len(files) >= _MOST_FILES or (closed_any and mostly_new):
            files, rows = [], windower.open_rows(kind)
        if len(rows):
            files = [*files, add_file(f"{kind}.parquet", rows)]
        saved[kind] = spilled + newly_spilled + files
    windower.mark_saved()
    return saved


def restore(windower: Windower, archive: Archive, commit: Commit) -> None:
    """Fill a new windower with the rows that were open at a commit. Spilled ones stay on disk."""
    windower.spilled = dict(commit.spilled)
    for kind in INPUTS:
        windower.add(kind, open_rows(archive, commit, kind, skip=commit.spilled))
    windower.mark_saved()


def unspill(windower: Windower, archive: Archive, commit: Commit) -> None:
    """Read back the spilled file that is needed first. `commit` is the last, and is published."""
    file = windower.next_spilled()
    for kind in INPUTS:
        if file in commit.open_rows[kind]:
            windower.unspill(file, kind, archive.read(file, kind))
