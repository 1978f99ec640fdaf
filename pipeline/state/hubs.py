"""Finds the hubs in a window: accounts and links with very many counterparties."""

import numpy as np

from .accounts import ACCOUNT_COUNTERS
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
    is_hub = counts >= least
    return dict(zip(keys[is_hub].tolist(), counts[is_hub].tolist(), strict=True))
