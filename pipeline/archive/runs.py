"""Takes the runs of history's snapshots to the archive, and back.

Where the archive shares a disk with history's folder, a run is one file under two names. Otherwise
the folder keeps a copy of each run that is in use, which a restart finds there.
"""

import hashlib
import os
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from ..config.history import HistoryConfig
from ..state.catalog import new_table
from ..state.record_table import RecordTable
from ..state.storage.folder import SUFFIX, Folder, HeldFile
from ..state.storage.run import Run
from .commit import StateSnapshot
from .store import Store


def save_run(store: Store, run: Run, file: str, folder: Folder) -> None:
    """Write a run to the archive."""
    if not store.link(run.file.path, file):
        store.write_chunks(file, run.file.chunks())
        if copy := _copy_of(store, file, folder):
            with suppress(OSError):  # it would only spare a download
                os.link(run.file.path, copy)
    run.archived_as = file


def open_runs(store: Store, files: Iterable[str], folder: Folder) -> dict[str, Run]:
    """Open some of the archive's runs.

    Raises:
        StorageError: If one is missing or damaged, or there is no room for its copy.
    """
    copies, held = {file: _copy_of(store, file, folder) for file in files}, {}
    for file, copy in copies.items():  # before any download, which sweeps out what is not held
        if copy is None:
            with store.naming_errors("read", file):
                held[file] = HeldFile(Path(store.locate(file)))
        else:
            with suppress(FileNotFoundError):
                held[file] = HeldFile(copy)
    for file, copy in copies.items():
        if copy and file not in held:
            with folder.creating() as held[file]:
                held[file].write_chunks(store.read_chunks(file))
                with suppress(FileExistsError):
                    os.link(held[file].path, copy)
    runs = {file: Run(held[file], store.locate(file)) for file in copies}
    for file, run in runs.items():
        run.archived_as = file
    return runs


def open_table(
    store: Store, snapshot: StateSnapshot, name: str, config: HistoryConfig
) -> RecordTable:
    """One table of a snapshot. It is empty if the snapshot lacks it."""
    table, files = new_table(name, config), snapshot.files.get(name, [])
    table.restore(list(open_runs(store, files, Folder(config.folder)).values()))
    return table


def _copy_of(store: Store, file: str, folder: Folder) -> Path | None:
    """Where the folder would have a copy of a file, or None if the archive's own will do.

    A file that is mapped from another machine's disk would end the process if it were deleted.
    """
    if store.shares_disk_with(folder.path):
        return None
    version = f"{store.locate(file)} {store.stamp(file)}"  # since `forget` replaces files
    return folder.path / f"{hashlib.sha256(version.encode()).hexdigest()[:32]}{SUFFIX}"
