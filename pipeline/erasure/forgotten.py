"""A server's part in `forget`. It needs no id: the archive says which decisions were affected."""

import threading
from collections.abc import Callable
from contextlib import suppress

from ...streams.errors import StorageError
from ...streams.waiting import Interval
from ..archive import Archive, DecisionFiles, involves
from .records import ErasureStore

_CHECK_EVERY_S = 1


class Forgotten:
    """The decisions on forgotten accounts, which a server must neither keep nor read again.

    Attributes:
        decisions: Their shards and ids, as of the last `apply`.
    """

    def __init__(self, archive: Archive, erase: Callable[[set[tuple[int, str]]], object]) -> None:
        self.decisions: set[tuple[int, str]] = set()
        self._archive, self._erase, self._erasures = archive, erase, ErasureStore(archive.store)
        self._applied: list[str] = []
        self._done, self._checks = self._applied, Interval(_CHECK_EVERY_S, at_once=True)
        self._check = threading.Thread()

    @property
    def is_outdated(self) -> bool:
        """Whether an erasure is known to have been done since the last `apply`.

        A thread asks the archive, so that a store that hangs does not hold up the caller.
        """
        if self._checks.is_due() and not self._check.is_alive():
            self._check = threading.Thread(target=self._ask, name="erasures", daemon=True)
            self._check.start()
        return not set(self._done) <= set(self._applied)

    def apply(self) -> None:
        """Find those decisions in the archive, and have `erase` delete them from the journal."""
        if (done := self._erasures.done_ids()) != self._applied:
            pseudonyms = self._erasures.pseudonyms()
            columns = ["shard", "id", "src", "dst", "links"]
            for _, rows in DecisionFiles(self._archive).tables(columns=columns):
                found = rows.filter(involves(rows, pseudonyms)).to_pydict()
                self.decisions |= set(zip(found["shard"], found["id"], strict=True))
            self._erase(self.decisions)
        self._applied = self._done = done

    def _ask(self) -> None:
        with suppress(StorageError):
            self._done = self._erasures.done_ids()
