"""Takes the runs of history's snapshots to the archive, and back.

Where the archive shares a disk with history's folder, a run is one file under two names. Otherwise
the folder keeps a copy of each run that is in use, which a restart finds there. It is a copy since
a file that is mapped from another machine's disk would end the process if it were deleted.
"""

import hashlib
import os
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from ..config import HistoryConfig
from ..state import RecordTable, new_table
from ..state.storage import SUFFIX, DamagedRun, Folder, HeldFile, Run
from .commit import StateSnapshot
from .store import Store


def save_run(store: Store, run: Run, file: str, folder: Folder, draft: str = "") -> None:
    """Write a run to the archive. With a `draft` path, it appears there whole or not at all."""
    if store.link(run.file.path, draft or file):
        if draft:
            store.move(draft, file)
    else:
        if draft:
            store.write_chunks_whole(file, run.file.chunks(), draft)
        else:
            store.write_chunks(file, run.file.chunks())
        if not store.shares_disk_with(folder.path):
            _keep(run.file, _copy_of(store, file, folder))
    run.archived_as = file


def open_runs(
    store: Store, files: Iterable[str], folder: Folder, *, check: bool = False
) -> dict[str, Run]:
    """Open some of the archive's runs. With `check`, read every entry of each.

    Raises:
        StorageError: If one is missing or damaged, or there is no room for its copy.
    """

    def opened(held: HeldFile, file: str) -> Run:
        run = Run(held, store.locate(file), check=check)
        run.archived_as = file
        return run

    runs = {}
    if store.shares_disk_with(folder.path):
        for file in files:
            with store.naming_errors("read", file):
                runs[file] = opened(HeldFile(Path(store.locate(file))), file)
        return runs
    copies = {file: _copy_of(store, file, folder) for file in files}
    for file, copy in copies.items():  # before any download, which sweeps out what is not held
        with suppress(FileNotFoundError, DamagedRun):
            runs[file] = opened(HeldFile(copy), file)
    for file in copies.keys() - runs.keys():
        with Folder(copies[file].parent).creating(store.stamp(file).size) as held:
            held.write_chunks(store.read_chunks(file))
            runs[file] = opened(held, file)
            _keep(held, copies[file])
    return {file: runs[file] for file in copies}


def open_table(
    store: Store, snapshot: StateSnapshot, name: str, config: HistoryConfig
) -> RecordTable:
    """One table of a snapshot. It is empty if the snapshot lacks it."""
    table, files = new_table(name, config), snapshot.files.get(name, [])
    table.restore(list(open_runs(store, files, Folder(config.folder)).values()))
    return table


def _copy_of(store: Store, file: str, folder: Folder) -> Path:
    """The path for a copy of a file as it is now. Each shard's are apart, and are swept apart."""
    name = hashlib.sha256(store.locate(file).encode()).hexdigest()[:32]
    size, written_ns = store.stamp(file)
    return folder.path / file.partition("/")[0] / f"{name}-{size}-{written_ns}{SUFFIX}"


def _keep(held: HeldFile, copy: Path) -> None:
    """Name a file as a copy, in the place of any that is damaged, or from before a `forget`."""
    with suppress(OSError):  # it would only spare a download
        copy.parent.mkdir(0o700, exist_ok=True)
        Folder(copy.parent).sweep()
        for other in copy.parent.glob(f"{copy.name.partition('-')[0]}-*"):
            other.unlink()
        os.fsync(held.descriptor)
        os.link(held.path, copy)
