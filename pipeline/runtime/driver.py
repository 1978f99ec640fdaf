"""Does a worker's job on past data, with no broker, for `backfill` and `rebuild`."""

import pyarrow as pa
from msgspec.structs import replace

from ...streams.records.columns import Input
from ...streams.windowing.intake import Progress
from ...streams.windowing.windower import Windower
from ..config.config import Config
from .checkpointing import CheckpointedEngine
from .codecs import encoder_for
from .pending_commit import PendingCommit

WINDOWS_AT_ONCE, _ROWS_AT_ONCE = 200, 500_000


class Driver:
    """Puts one shard's rows into windows, scores those that close, and commits to the archive.

    The caller knows where the rows come from, and so says when windows close.

    Args:
        topic: The topic that rejected edges are said to be from.
        windows_at_once: The number of windows at which a commit is due.

    Attributes:
        pending: What the next commit will hold.
    """

    def __init__(
        self,
        checkpointed: CheckpointedEngine,
        windower: Windower,
        config: Config,
        topic: str = "",
        windows_at_once: int = WINDOWS_AT_ONCE,
    ) -> None:
        self.pending, self._rows = PendingCommit(), 0
        self._checkpointed, self._windower, self._topic = checkpointed, windower, topic
        self._encoder, self._windows_at_once = encoder_for(config), windows_at_once

    @property
    def is_commit_due(self) -> bool:
        return self._rows >= _ROWS_AT_ONCE or len(self.pending.results) >= self._windows_at_once

    def add(self, kind: Input, rows: pa.Table) -> None:
        """Add rows that have their `window` and `late`."""
        self._windower.add(kind, rows)
        self._rows += len(rows)

    def close(self, before: int) -> None:
        """Close and score the windows before one."""
        for window in self._windower.close(before):
            self.pending.add(self._checkpointed.engine.step(window), self._topic, self._encoder)

    def commit(self, progress: Progress | None = None) -> PendingCommit:
        """Commit, and return what was pending. A worker goes on only from a given `progress`."""
        pending, first_open = self.pending, self._windower.first_open
        progress = replace(progress or Progress({}), first_open=first_open)
        self._checkpointed.commit(pending, progress, self._windower)
        self.pending, self._rows = PendingCommit(), 0
        return pending
