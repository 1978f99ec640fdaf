"""Takes past windows through an engine: for `backfill`, `rebuild` and the collected windows."""

from collections.abc import Callable, Iterable

from ...streams.windowing import Window
from ..config import Config
from ..engine import WindowResult
from ..sources import encoder_for
from .pending_commit import PendingCommit

WINDOWS_AT_ONCE, _ROWS_AT_ONCE = 200, 500_000


class Driver:
    """Scores closed windows, and gathers their results until they are enough for a commit.

    The caller knows where the windows come from, and who makes the commit.

    Args:
        step: Scores a window, as `Engine.step` does. It returns None if nothing is to be kept.
        topic: The topic that rejected edges are said to be from.
        windows_at_once: The number of windows at which a commit is due.
        rows_at_once: The same for their edges, nodes and labels.

    Attributes:
        pending: What the next commit will hold.
    """

    def __init__(
        self,
        step: Callable[[Window], WindowResult | None],
        config: Config,
        topic: str = "",
        *,
        windows_at_once: int = WINDOWS_AT_ONCE,
        rows_at_once: int = _ROWS_AT_ONCE,
    ) -> None:
        self.pending, self._rows = PendingCommit(), 0
        self._step, self._topic, self._encoder = step, topic, encoder_for(config)
        self._most_windows, self._most_rows = windows_at_once, rows_at_once

    @property
    def is_commit_due(self) -> bool:
        return self._rows >= self._most_rows or len(self.pending.results) >= self._most_windows

    def score(self, windows: Iterable[Window]) -> None:
        for window in windows:
            if result := self._step(window):
                self.pending.add(result, self._topic, self._encoder)
                self._rows += len(window.edges) + len(window.nodes) + len(window.labels)

    def take(self) -> PendingCommit:
        """Hand over what is pending, and begin the next commit."""
        pending, self.pending, self._rows = self.pending, PendingCommit(), 0
        return pending
