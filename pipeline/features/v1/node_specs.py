"""The declarations of the columns that `nodes` computes."""

import math
from collections.abc import Callable, Iterator, Sequence

from ...config.history import HistoryConfig
from ..formatting import count, counted, duration, money, share
from ..spec import FeatureSpec, Unit, Values
from .counters import at_half_life

_SIDES = ("out", "in")


def declare(config: HistoryConfig) -> Iterator[FeatureSpec]:
    """The features of a node, apart from those that came with it."""
    yield from _payments(config, side="out", verb="made", partners="payees")
    yield from _payments(config, side="in", verb="received", partners="payers")
    yield from _neighbours(config, "payers", "the accounts that paid {account} in this window")
    yield from _neighbours(config, "payees", "the accounts that {account} paid in this window")
    mutual = "accounts that both paid and were paid by {account} in this window"
    yield FeatureSpec.single("mutual_partners", mutual, "count")

    def age(values: Values) -> str:
        elapsed = values["age"] * config.spec.length / config.axis.second
        return "new" if values["new"] else duration(elapsed, stepped=config.axis.stepped)

    def label(values: Values) -> str:
        if values["known_illicit"]:
            return "illicit"
        return "licit" if values["known_licit"] else "none"

    yield FeatureSpec("age", "time since {account} was first seen", "duration", ("new", "age"), age)
    known = ("known_illicit", "known_licit")
    yield FeatureSpec("label", "the label on {account} itself", "flag", known, label)


def _payments(config: HistoryConfig, side: str, verb: str, partners: str) -> Iterator[FeatureSpec]:
    """The payments that an account made, or those that it received."""
    half_lives, payments = config.half_lives, f"payments that {{account}} {verb}"

    def degree(values: Values) -> str:
        text, others = count(values[f"{side}_degree"]), values[partners]
        link = "to" if side == "out" else "from"
        return f"{text}, {link} {counted(others, 'account')}" if others else text

    def decayed(counter: str, format: Callable[[float], str]) -> Callable[[Values], str]:
        short, long = (at_half_life(f"{side}_{counter}", half_lives[n]) for n in (0, -1))

        def phrase(values: Values) -> str:
            whole = format(values[long])
            if short == long or whole == "0":
                return whole
            return f"{whole} over time and {format(values[short])} lately"

        return phrase

    def illicit(values: Values) -> str:
        part = values[at_half_life(f"{side}_illicit_share", half_lives[-1])]
        if part == 0:
            return "none of those labelled"
        text = decayed("illicit", count)(values)
        return f"{text}; {share(part)} of those labelled" if part > 0 and text != "0" else text

    def columns(levels: Sequence[str], trend: str) -> tuple[str, ...]:
        """A level has a column at each half-life, and a trend one between each two."""
        names = [at_half_life(f"{side}_{name}", each) for name in levels for each in half_lives]
        return (*names, *(at_half_life(f"{side}_{trend}", each) for each in half_lives[:-1]))

    yield FeatureSpec(
        name=f"{side}_degree",
        description=f"{payments} in this window",
        unit="count",
        columns=(f"{side}_degree", partners),
        phrase=degree,
    )
    yield FeatureSpec.single(f"{side}_amount", f"the sum of the {payments} in this window", "money")
    yield FeatureSpec(
        name=f"since_{side}",
        description=f"time since {{account}} last {verb} a payment, at this window's start",
        unit="duration",
        columns=(f"since_{side}",),
        phrase=lambda values: duration(values[f"since_{side}"], stepped=config.axis.stepped),
    )
    yield FeatureSpec(
        name=f"past_{side}_count",
        description=f"earlier {payments}",
        unit="count",
        columns=columns(["count"], trend="count_age"),
        phrase=decayed("count", count),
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
        phrase=decayed("licit", count),
    )


def _neighbours(config: HistoryConfig, group: str, whom: str) -> Iterator[FeatureSpec]:
    """The means over an account's payers, or over its payees."""
    longest = config.half_lives[-1]

    def both_sides(measure: str) -> tuple[str, ...]:
        return tuple(f"{group}.{side}_{measure}" for side in _SIDES)

    def listed(values: Values, measure: str, format: Callable[[float], str], *verbs: str) -> str:
        sides = zip((values[column] for column in both_sides(measure)), verbs, strict=True)
        known = [f"{format(value)} {verb}" for value, verb in sides if not math.isnan(value)]
        return ", ".join(known) or "unknown"

    def mean(name: str, what: str, unit: Unit, measure: str) -> FeatureSpec:
        format, verb = (money, "paid") if unit == "money" else (count, "made")
        return FeatureSpec(
            name=f"{group}_{name}",
            description=f"{what} {whom}, on average",
            unit=unit,
            columns=both_sides(measure),
            phrase=lambda values: listed(values, measure, format, verb, "received"),
        )

    illicit_share = at_half_life("illicit_share", longest)

    def illicit(values: Values) -> str:
        text = listed(values, illicit_share, share, "of those they made", "of those they received")
        known = values[f"{group}.known_illicit"]
        return f"{text}; {share(known)} of the accounts are illicit" if known > 0 else text

    yield FeatureSpec(
        name=f"{group}_illicit",
        description=f"illicit payments in the past of {whom}",
        unit="share",
        columns=(f"{group}.known_illicit", *both_sides(illicit_share)),
        phrase=illicit,
    )
    yield FeatureSpec(f"{group}_new", f"new ones among {whom}", "share", (f"{group}.new",))
    yield mean("degree", "payments of", "count", "degree")
    yield mean("amount", "money moved by", "money", "amount")
    yield mean("past_count", "earlier payments of", "count", at_half_life("count", longest))
