"""Counts accounts' counterparties, and finds the hubs: those accounts and links with very many."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .accounts import ACCOUNT_COUNTERS, AccountState
from .component import StateComponent
from .keys import Keys
from .memory import NEW, GraphMemory
from .window_context import WindowContext

_PAYMENTS = [ACCOUNT_COUNTERS.index(name) for name in ("out_count", "in_count")]


def counterparties_in(context: WindowContext) -> tuple[Keys, NDArray[Any]]:
    """Keys that begin with the graph's own, and how many accounts each has paid or been paid by.

    For a link it counts the accounts that have used it. Counts fade over about a year, and include
    the window. Only the graph memory knows them: without it, an account's payments count instead.
    """
    if GraphMemory.name in context.views:
        activity = context.view(GraphMemory).at_close.memory.activity
        return activity["key"], activity["sums"][:, :, NEW, -1].max(axis=1)
    graph, earlier = context.graph, context.accounts["sums"][:, -1, _PAYMENTS]
    now = np.stack([graph.total(graph.src), graph.total(graph.dst)], axis=1)
    return graph.keys, (earlier + now).max(axis=1)


def stored_counterparties(
    components: Mapping[str, StateComponent[Any]], keys: Keys
) -> NDArray[Any]:
    """As `counterparties_in`, for any accounts, as they were when they were last active."""
    if memory := components.get(GraphMemory.name):
        return memory.store.get(keys)["sums"][:, :, NEW, -1].max(axis=1)
    return components[AccountState.name].store.get(keys)["sums"][:, -1, _PAYMENTS].max(axis=1)


def hubs_among(keys: Keys, counterparties: NDArray[Any], least: int) -> dict[int, float]:
    """The count for each key that has at least `least` counterparties."""
    is_hub = counterparties >= least
    return dict(zip(keys[is_hub].tolist(), counterparties[is_hub].tolist(), strict=True))
