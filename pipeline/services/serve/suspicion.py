"""Keeps the suspicion that decisions read as the worker's last close has left it."""

from ...archive import Archive, Commit
from ...checkpoints import follow_suspects, latest_suspects
from ...config import Config
from ...engine import LiveHistory, Suspects
from ...suspects import Suspicion


class SuspicionFollower:
    """Reads one shard's log of suspects from the archive. One thread at a time may use it."""

    def __init__(self, archive: Archive, config: Config, history: LiveHistory) -> None:
        assert config.suspect_limits
        self._archive, self._history, self._day = archive, history, config.axis.day
        self._suspects = Suspects.empty(config.suspect_limits)
        self._known: Commit | None = None

    def catch_up(self) -> None:
        """Take in the commits since the last call. Raises `StorageError` if they cannot be read."""
        archive, known, before = self._archive, self._known, self._suspects
        if (last := archive.last()) is None or last == known:
            return
        if known and archive.commit(known.sequence) == known:
            self._suspects = follow_suspects(archive, known, last, before)
        else:  # at the start, or once the archive has been restored or rebuilt
            self._suspects = latest_suspects(archive, last, before.graph.limits)
        self._known = last
        if self._suspects is not before:
            self._history.suspicion = Suspicion(self._suspects.graph, self._day)
