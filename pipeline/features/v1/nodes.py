"""A node's features: its part in this window, its past, and those of its neighbours."""

from collections.abc import Callable, Iterator, Sequence
from itertools import pairwise

import numpy as np

from ....streams.windowing import NEVER
from ...config import HistoryConfig
from ...state import ACCOUNT_COUNTERS, Records, WindowContext
from .. import in_window
from ..formatting import at_least, duration, money, share
from ..in_window import ratio
from ..spec import Columns, FeatureSpec, Values


def at_half_life(name: str, half_life: float) -> str:
    """The name of a decayed column, such as `out_count.7w` for a half-life of 7 windows."""
    return f"{name}.{half_life:g}w"


def counters(records: Records, names: Sequence[str], half_life: int = -1) -> Columns:
    """The records' counters at the half-life with that position: by default, the longest."""
    return dict(zip(names, records["sums"][:, half_life].T, strict=True))


def compute(context: WindowContext, config: HistoryConfig) -> Columns:
    """The columns that `declare` describes."""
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


def declare(config: HistoryConfig) -> Iterator[FeatureSpec]:
    """The features of a node, apart from those that came with it."""
    longest = config.half_lives[-1]
    averaged = (at_half_life(name, longest) for name in ("count", "illicit_share"))
    yield from in_window.of_nodes(*averaged, stepped=config.axis.stepped)
    for side, verb in in_window.VERBS.items():
        yield from _payments(config, side, verb)

    def age(values: Values) -> str:
        elapsed = values["age"] * config.spec.length / config.axis.second
        return "new" if values["new"] else duration(elapsed, stepped=config.axis.stepped)

    yield FeatureSpec("age", "time since {account} was first seen", "duration", ("new", "age"), age)


def _payments(config: HistoryConfig, side: str, verb: str) -> Iterator[FeatureSpec]:
    """The earlier payments that an account made, or those that it received."""
    half_lives, payments = config.half_lives, f"payments that {{account}} {verb}"

    def decayed(counter: str, format: Callable[[float], str]) -> Callable[[Values], str]:
        short, long = (at_half_life(f"{side}_{counter}", half_lives[n]) for n in (0, -1))

        def phrase(values: Values) -> str:
            whole = format(values[long])
            if short == long or whole in ("0", "none"):
                return whole
            return f"{whole} over time and {format(values[short])} lately"

        return phrase

    def illicit(values: Values) -> str:
        part = values[at_half_life(f"{side}_illicit_share", half_lives[-1])]
        if part == 0:
            return "none of those labelled"
        text = decayed("illicit", at_least)(values)
        return f"{text}; {share(part)} of those labelled" if part > 0 and text != "none" else text

    def columns(levels: Sequence[str], trend: str) -> tuple[str, ...]:
        """Column names: a level has one at each half-life, and a trend one between each two."""
        names = [at_half_life(f"{side}_{name}", each) for name in levels for each in half_lives]
        return (*names, *(at_half_life(f"{side}_{trend}", each) for each in half_lives[:-1]))

    yield FeatureSpec(
        name=f"past_{side}_count",
        description=f"earlier {payments}",
        unit="count",
        columns=columns(["count"], trend="count_age"),
        phrase=decayed("count", at_least),
    )
    yield FeatureSpec(
        name=f"past_{side}_amount",
        description=f"the sum of the earlier {payments}",
        unit="money",
        columns=columns(["amount"], trend="amount_growth"),
        phrase=decayed("amount", money),
    )
    yield FeatureSpec(
        name=f"past_{side}_illicit",
        description=f"illicit {payments} earlier",
        unit="count",
        columns=columns(["illicit", "illicit_share"], trend="illicit_age"),
        phrase=illicit,
    )
    yield FeatureSpec(
        name=f"past_{side}_licit",
        description=f"licit {payments} earlier",
        unit="count",
        columns=columns(["licit"], trend="licit_age"),
        phrase=decayed("licit", at_least),
    )
