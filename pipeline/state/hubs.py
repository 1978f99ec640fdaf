"""Finds the hubs in a window: accounts and links with very many counterparties."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from .accounts import ACCOUNT_COUNTERS, AccountState
from .component import StateComponent
from .keys import Keys
from .memory import NEW, GraphMemory
from .window_context import WindowContext

_PAYMENTS = [ACCOUNT_COUNTERS.index(name) for name in ("out_count", "in_count")]


def find_hubs(context: WindowContext, least: int) -> dict[int, float]:
    """The count for each key that has paid, or been paid by, at least `least` accounts.

    For a link it counts the accounts that have used it. Counts fade over about a year, and include
    the window. Only the graph memory knows them: without it, an account's payments count instead.
    """
    if GraphMemory.name in context.views:
        activity = context.view(GraphMemory).at_close.memory.activity
        keys, counts = activity["key"], activity["sums"][:, :, NEW, -1].max(axis=1)
    else:
        graph, earlier = context.graph, context.accounts["sums"][:, -1, _PAYMENTS]
        now = np.stack([graph.total(graph.src), graph.total(graph.dst)], axis=1)
        keys, counts = graph.keys, (earlier + now).max(axis=1)
    return _reaching(least, keys, counts)


def stored_hubs(
    components: Mapping[str, StateComponent[Any]], keys: Keys, least: int
) -> dict[int, float]:
    """As `find_hubs`, among any accounts, by their counts when they were last active."""
    if memory := components.get(GraphMemory.name):
        counts = memory.store.get(keys)["sums"][:, :, NEW, -1]
    else:
        counts = components[AccountState.name].store.get(keys)["sums"][:, -1, _PAYMENTS]
    return _reaching(least, keys, counts.max(axis=1))


def _reaching(least: int, keys: Keys, counts: Any) -> dict[int, float]:
    is_hub = counts >= least
    return dict(zip(keys[is_hub].tolist(), counts[is_hub].tolist(), strict=True))
