"""The declarations of the columns that `nodes` computes."""

from collections.abc import Callable, Iterator, Sequence

from ...config.history import HistoryConfig
from .. import in_window_specs
from ..formatting import at_least, duration, money, share
from ..spec import FeatureSpec, Values
from .counters import at_half_life


def declare(config: HistoryConfig) -> Iterator[FeatureSpec]:
    """The features of a node, apart from those that came with it."""
    longest = config.half_lives[-1]
    averaged = (at_half_life(name, longest) for name in ("count", "illicit_share"))
    yield from in_window_specs.of_nodes(*averaged, stepped=config.axis.stepped)
    for side, verb in in_window_specs.VERBS.items():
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
        """A level has a column at each half-life, and a trend one between each two."""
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
