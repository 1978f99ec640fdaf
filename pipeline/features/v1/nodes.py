"""A node's features: its part in this window, its past, and those of its neighbours."""

from itertools import pairwise

import numpy as np

from ....streams.windowing.spec import NEVER
from ...config.history import HistoryConfig
from ...state.accounts import ACCOUNT_COUNTERS
from ...state.record_table import Records
from ...state.window_context import WindowContext
from .. import in_window
from ..ratio import ratio
from ..spec import Columns
from .counters import at_half_life, counters


def compute(context: WindowContext, config: HistoryConfig) -> Columns:
    """The columns that `node_specs` declares."""
    features = in_window.degrees(context.graph) | _past(context, config)
    averaged = ["out_degree", "in_degree", "out_amount", "in_amount", "new", "known_illicit"]
    averaged += [
        at_half_life(f"{side}_{name}", config.half_lives[-1])
        for side in ("out", "in")
        for name in ("count", "illicit_share")
    ]
    return features | in_window.neighbour_means(
        context.graph, {name: features[name] for name in averaged}
    )


def _past(context: WindowContext, config: HistoryConfig) -> Columns:
    accounts, window = context.accounts, context.window.index
    new, start = accounts["first_window"] == NEVER, config.spec.start(window)
    last = {side: accounts[f"last_{side}"] for side in ("out", "in")}
    features = {
        "new": new,
        "age": np.where(new, 0, window - accounts["first_window"]),
        **in_window.idle_times(last, start, config.axis.second),
        "known_illicit": accounts["label"] == 1,
        "known_licit": accounts["label"] == 0,
    }
    for n, half_life in enumerate(config.half_lives):
        sums = counters(accounts, ACCOUNT_COUNTERS, n)
        for side in ("out", "in"):
            illicit, licit = sums[f"{side}_illicit"], sums[f"{side}_licit"]
            sums[f"{side}_illicit_share"] = ratio(illicit, illicit + licit)
        features |= {at_half_life(name, half_life): values for name, values in sums.items()}
    for short, long in pairwise(range(len(config.half_lives))):
        features |= _trends(accounts, short, long, config)
    return features


def _trends(accounts: Records, short: int, long: int, config: HistoryConfig) -> Columns:
    """What two half-lives say together: how old the events are, and whether amounts have grown."""
    quick, slow = (counters(accounts, ACCOUNT_COUNTERS, n) for n in (short, long))
    half_life = config.half_lives[short]
    rate = 1 / half_life - 1 / config.half_lives[long]
    trends = {}
    for side in ("out", "in"):
        count, amount = f"{side}_count", f"{side}_amount"
        for name in (count, f"{side}_illicit", f"{side}_licit"):
            # If all the events were of one age, this would be it.
            trends[f"{name}_age"] = -np.log2(ratio(quick[name], slow[name]).clip(min=1e-6)) / rate
        recent, usual = (np.log1p(ratio(each[amount], each[count])) for each in (quick, slow))
        trends[f"{amount}_growth"] = recent - usual
    return {at_half_life(name, half_life): values for name, values in trends.items()}
