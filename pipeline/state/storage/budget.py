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
        self._memory, self.folder = memory, folder

    def enforce(self, tables: Collection[LayeredTable], *, wait: bool) -> None:
        """Flush the tables once they take half the share: the other half fills in the meantime.

        Args:
            wait: Whether to wait for a flush that is still under way by then, or to overdraw.

        Raises:
            StorageError: If a run could not be written. The tables hold all that they did.
        """
        _BUDGETS.add(self)
        for table in tables:
            table.tidy(self.folder)
        is_due = sum(table.nbytes for table in tables) > self._memory / len(_BUDGETS) / 2
        if is_due and (wait or not any(table.is_flushing for table in tables)):
            for table in tables:
                table.flush(self.folder)
