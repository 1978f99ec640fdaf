"""Keeps the memory that a process's tables take within `runtime.memory`."""

import weakref
from collections.abc import Collection

from .folder import Folder
from .layered_table import LayeredTable

_BUDGETS: weakref.WeakSet["Budget"] = weakref.WeakSet()


class Budget:
    """One history's share of the memory. Those that are in use in a process have equal shares.

    Args:
        memory: The bytes for all of them together.
        folder: Where the rest goes.
    """

    def __init__(self, memory: int, folder: Folder) -> None:
        self._memory, self._folder, self._taken = memory, folder, 0

    def enforce(self, tables: Collection[LayeredTable], *, wait: bool) -> None:
        """Flush the tables once they take half the share: the other half fills in the meantime.

        Args:
            wait: Whether to wait for a flush where the share would otherwise be overdrawn.

        Raises:
            StorageError: If a run could not be written. The tables hold all that they did.
        """
        _BUDGETS.add(self)
        for table in tables:
            table.tidy(self._folder)
        share, taken = self._memory / len(_BUDGETS), sum(table.nbytes for table in tables)
        growth, self._taken = taken - self._taken, taken
        if taken > share / 2 and (wait or not any(table.is_flushing for table in tables)):
            self._taken = 0
            for table in tables:
                table.flush(self._folder)
            if wait and taken + growth > share:  # as much again would not fit beside them
                for table in tables:
                    table.finish_flush(self._folder)
