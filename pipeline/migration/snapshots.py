"""Turns a snapshot of format 1, a Parquet file for each table of history, into runs."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np
import pyarrow as pa

from ...streams.records import columns
from ...streams.windowing import NEVER
from ..archive import Store, save_run
from ..config import HistoryConfig
from ..state import DUPLICATE, NEW, Records, RecordTable, combine, new_table
from ..state.aggregates import FrameStore, Inputs, Place
from ..state.memory import COUNTERPARTY, LINK_USER, RECEIPT, partly_known
from ..state.storage import SUFFIX, Budget, Folder

# A receipt had only the low 16 bits of its root's key.
_RECEIPT = np.dtype(
    [
        *[("payer", "u8"), ("time", "i8")],
        *[(name, "f4") for name in ("amount", "ratio", "gap", "root_amount", "root_age")],
        *[("root_payer", "u2"), ("root_category", "i1"), ("hop", "u1")],
    ],
    align=True,
)
# A list was stored in pages of so many such entries.
_PAGED = {
    "memory.counterparties": (2, COUNTERPARTY),
    "memory.receipts": (4, _RECEIPT),
    "memory.link_users": (4, LINK_USER),
}

# Reads a file's parts, and between them keeps some tables within the memory that they may take.
_Parts = Callable[..., Iterator[pa.Table]]


def convert_snapshot(
    store: Store, config: HistoryConfig, files: Mapping[str, str], draft: str
) -> dict[str, list[str]]:
    """Write each table's run beside its Parquet file, and return the `files` of the new snapshot.

    Each appears whole or not at all, by way of `draft`. Doing so again writes the same files anew.
    """
    folder = Folder(config.folder)
    budget, converted = Budget(config.memory, folder), {}
    for name, file in files.items():

        def parts(*tables: RecordTable, file: str = file) -> Iterator[pa.Table]:
            for part in store.read_parts(file):
                budget.enforce(tables, wait=True)
                yield part

        table = new_table(name, config)
        if name in _PAGED:
            _add_lists(table, parts, *_PAGED[name])
        elif isinstance(table, FrameStore) and "queue" in next(parts()).column_names:
            _add_queues(table, parts)
        else:
            for part in parts(table):
                table.put(_records(table, part))
        converted[name] = [f"{file.removesuffix('.parquet')}.0{SUFFIX}"]
        save_run(store, table.merged(folder), converted[name][0], folder, draft)
    return converted


def _records(table: RecordTable, part: pa.Table) -> Records:
    """A part's rows as a table's records. A field that it lacks is blank."""
    records = table.get(columns.array(part, "key"))
    for name in part.column_names:
        column: Any = part[name].combine_chunks()
        flat = column.flatten() if records[name].ndim > 1 else column
        records[name] = flat.to_numpy(zero_copy_only=False).reshape(records[name].shape)
    return records


def _add_lists(table: RecordTable, parts: _Parts, size: int, entry: np.dtype) -> None:
    """Join pages into lists. A list's first page has its key, from which the others' follow."""
    words = np.zeros(size * entry.itemsize // 8, np.int64)
    pages = RecordTable(0, length=np.int64(0), words=words)
    for part in parts(pages):
        pages.put(_records(pages, part))
    for part in parts(pages, table):
        keys = columns.array(part, "key")
        later = range(1, table.dtype["entries"].shape[0] // size)
        every = [pages.get(keys), *(pages.get(combine(keys, np.full(len(keys), n))) for n in later)]
        entries = np.concatenate([each["words"] for each in every], axis=1).view(entry)
        lists = table.get(keys)
        lists["seen"], lists["length"] = every[0]["seen"], every[0]["length"]
        for name in entry.names or ():
            lists["entries"][name] = entries[name]
        if lists.dtype["entries"].base == RECEIPT:
            payer, root = entries["payer"], entries["root_payer"]
            is_own = payer.astype(np.uint16) == root
            lists["entries"]["root_payer"] = np.where(is_own, payer, partly_known(root))
        table.put(lists.compress((lists["length"] <= size) | (every[1]["seen"] != NEVER)))


def _add_queues(table: FrameStore, parts: _Parts) -> None:
    """Add again the edges of an aggregate, which had a queue of them for each group."""
    table.next_owner[0] = 0  # so that whoever migrates writes the same bytes
    entries = RecordTable(0, time=np.int64(NEVER), value=np.uint64(0))
    for part in parts(entries):
        queued = part.filter(part["time"].is_valid()).select(["key", "seen", "time", "value"])
        entries.put(_records(entries, queued))
    for part in parts(entries, table):
        groups = part.filter(part["time"].is_null())
        key, seen, queue, head, tail, latest = (
            columns.array(groups, name)
            for name in ("key", "seen", "queue", "head", "tail", "latest")
        )
        sizes = tail - head + 1  # the last stands for no edge, and only sets the floor
        group = np.arange(len(sizes)).repeat(sizes)
        position = np.arange(len(group)) - (sizes.cumsum() - tail - 1)[group]
        queued = entries.get(combine(queue[group], position))
        is_last = position == tail[group]
        counts, every = ~is_last & (queued["seen"] != NEVER), np.ones(len(group), bool)
        inputs = Inputs(
            rows=np.arange(len(group)),
            kind=np.where(counts, NEW, DUPLICATE).astype(np.int8),
            id=np.zeros(len(group), np.uint64),  # which the queues did not keep
            group=key[group],
            time=np.where(is_last, latest[group], queued["time"]),
            value=queued["value"].copy(),
            **dict.fromkeys(("has_group", "has_value", "meets", "moves", "attempt_meets"), every),
            is_undone=~every,
        )
        table.add_at(inputs, Place(NEVER + 1, raises_floor=True, idle_before=NEVER), len(group))
        records = table.get(key)
        records["seen"] = seen
        table.put(records)
