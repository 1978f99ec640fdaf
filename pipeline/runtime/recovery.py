"""Rebuilds history from the archive: a snapshot, then the windows that closed after it."""

from collections.abc import Collection, Iterator
from itertools import chain

import pyarrow as pa
import safetensors.torch
from safetensors import SafetensorError

from ...models.core.state import State
from ...streams.errors import StorageError
from ...streams.windowing.spec import NEVER
from ...streams.windowing.windower import Window
from ..archive.archive import Archive
from ..archive.commit import Commit, StateSnapshot
from ..archive.reading import closed_windows, with_canonical_categories
from ..archive.runs import open_runs
from ..cases.gatherer import CaseGatherer
from ..config.config import Config
from ..scoring.history import History
from ..scoring.replayer import ALL_WINDOWS, replay
from ..state.catalog import component_kind
from ..state.window_context import WindowContext
from .snapshots import SnapshotTrigger


def restore_history(
    archive: Archive,
    config: Config,
    last: Commit,
    snapshot: StateSnapshot | None,
    components: Collection[str],
) -> History:
    """History as a snapshot holds it, ready to replay the windows up to the commit `last`.

    A component that the snapshot lacks starts there, empty.
    """
    if unknown := [name for name in components if not component_kind(name)]:
        raise StorageError(
            f"The archive at {archive} holds the state {min(unknown)!r}. Upgrade deftstream."
        )
    history = History(last.history_config(config.history_config), config.task, components)
    history.label_dates_checked_from = min(last.label_dates_checked_from, last.progress.first_open)
    if snapshot is None:
        return history
    history.last_scored = snapshot.last_scored
    files = {name: snapshot.files.get(name, []) for name in history.stores}
    runs = open_runs(archive.store, chain(*files.values()), history.folder)
    for name, table in history.stores.items():
        table.restore([runs[file] for file in files[name]])
    for name, component in history.components.items():
        stored = snapshot.complete_from.get(name, NEVER)
        component.complete_from = stored if name in snapshot.files else snapshot.first_open
    return history


def restore_gatherer(archive: Archive, config: Config, last: Commit) -> CaseGatherer:
    """The gatherer of cases as it stood after the commit `last`."""
    gatherer = CaseGatherer(config, archive.shard)

    def log_around(window: int) -> pa.Table:
        """The log from the span before a window onwards."""
        return archive.select(archive.since(last, window - config.case_span), "case_log")

    if last.cases_opened:
        log = log_around(last.progress.first_open - 1)
        if last.unscored_from is not None:  # a backlog goes back to where older alerts still tie
            log = log_around(log["window"][-1].as_py() if len(log) else NEVER)
        gatherer.restore(log, last.cases_opened)
    return gatherer


class ArchiveReplay:
    """A replay of one shard's archive, from the nearest snapshot before some windows.

    Args:
        last: The commit up to which the archive is read.
        windows: The windows whose contexts are wanted. By default, history is brought up to
            `last` from the latest snapshot.
        components: State components to build besides those that the stream keeps.
        only: Whether to build those alone.
        for_training: Whether categories get their canonical form, instead of the archived one.

    Attributes:
        snapshot: Where the replay starts, or None at the stream's beginning.
        history: The history, which starts at `snapshot` and moves on as `contexts` is consumed.
        first_commit: The sequence number of the first commit after `snapshot`.
        replayed: How much has been replayed so far.
    """

    def __init__(
        self,
        archive: Archive,
        config: Config,
        last: Commit,
        windows: range | None = None,
        components: Collection[str] = (),
        *,
        only: bool = False,
        for_training: bool = False,
    ) -> None:
        names = list(dict.fromkeys(components if only else [*last.components, *components]))
        first_window = last.progress.first_open if windows is None else windows.start
        self.snapshot = last.snapshot_before(first_window, names)
        self.history = restore_history(archive, config, last, self.snapshot, names)
        self.first_commit = self.snapshot.sequence + 1 if self.snapshot else 0
        self.replayed = SnapshotTrigger()
        self._archive, self._last, self._for_training = archive, last, for_training
        self._windows = ALL_WINDOWS if windows is None else windows

    def contexts(self) -> Iterator[WindowContext]:
        """The wanted windows that have anything to score, each as the worker saw it."""
        return replay(self.history, self._closed_windows(), self._windows)

    def _closed_windows(self) -> Iterator[Window]:
        for commit in self._archive.commits(self._last, self.first_commit):
            self.replayed.steps += 1
            for window in closed_windows(self._archive, [commit]):
                self.replayed.steps += 1
                self.replayed.rows += len(window.edges) + len(window.nodes) + len(window.labels)
                yield with_canonical_categories(window) if self._for_training else window


def load_model_state(saved: bytes, place: str) -> State:
    """Read tensors that were saved as safetensors. `place` names them in an error."""
    try:
        return safetensors.torch.load(saved)
    except SafetensorError as error:
        raise StorageError(f"{place} is damaged: {error}.") from error
