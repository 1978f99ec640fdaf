"""Finds a score in the archive. It needs no torch, so a mistyped id is refused at once."""

from collections.abc import Sequence
from itertools import product
from typing import Any

import pyarrow.compute as pc

from ...models.core import Task
from ...streams.errors import ConfigError
from ..archive import Archive, Commit

Record = dict[str, Any]  # a row of the table `scores`


def find_score(
    archive: Archive,
    task: Task,
    id: str,
    window: int | None = None,
    shard: int | None = None,
    forms: Sequence[str] = (),
) -> Record:
    """The score record of an id. Of several, as an account has, the latest alert or score.

    If the archive has no such id, any of its other `forms` will do.
    """
    shards = [each for each in archive.shards() if shard in (None, each.shard)]
    lasts = [(each, last) for each in shards if (last := each.last())]
    ruled: list[Record] = []
    for ids, table in product(filter(None, [[id], set(forms) - {id}]), ("alerts", "scores")):
        wanted = pc.field("id").isin(list(ids))
        wanted = wanted if window is None else wanted & (pc.field("window") == window)
        found = [row for each, last in lasts for row in _latest(each, last, table, wanted)]
        if scored := [row for row in found if row["model"]]:
            return max(scored, key=lambda row: (row["window"], row["score"]))
        ruled = ruled or found
    if ruled:
        raise ConfigError(
            f"No model has scored {id!r} yet, so there is no score to explain. Its alert is by the "
            f"rules alone: {', '.join(ruled[0]['rules'])}."
        )
    place = "" if window is None else f" in window {window}"
    place += "" if shard is None else f" in shard {shard}"
    also = "" if not place else ", and the flags"
    whose = "an account's" if task == "node" else "a transaction's, not an account's"
    raise ConfigError(
        f"The archive at {archive} holds no score of the {task} {id!r}{place}. "
        f"Check the id{also}. This stream needs {whose}. "
        "A score is there once its window has closed."
    )


def _latest(archive: Archive, last: Commit, table: str, wanted: pc.Expression) -> list[Record]:
    """The wanted rows, back to the latest that a model has scored."""
    found = []
    for commits in last.newest_first():
        found = archive.select(commits, table, wanted).to_pylist() + found
        if any(row["model"] for row in found):
            break
    return found
