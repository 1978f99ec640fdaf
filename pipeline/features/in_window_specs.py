"""The declarations of the features that sets 1 and 2 share, most of them from `in_window`."""

import math
from collections.abc import Callable, Iterator

from ..state.memory.records import SIDES
from .formatting import count, counted, duration, money, number, share
from .spec import FeatureSpec, Unit, Values

VERBS = {"out": "made", "in": "received"}
_GROUPS = {
    "payers": "the accounts that paid {account} in this window",
    "payees": "the accounts that {account} paid in this window",
}
NEAREST_WORDS = {
    "src_sent": "that the payer made",
    "src_received": "that the payer received",
    "dst_sent": "that the payee made",
    "dst_received": "that the payee received",
    "reverse": "back from the payee",
}
DIRECTIONS = {"pair": "from the payer to the payee", "reverse": "back from the payee"}
SELF_TRANSFER = FeatureSpec.single("self_transfer", "payer and payee are one account", "flag")


def of_nodes(past_count: str, illicit_share: str, *, stepped: bool) -> Iterator[FeatureSpec]:
    """A node's part in the window, its label, and the means over its neighbours there.

    `past_count` and `illicit_share` are the set's names, after "out_" or "in_", for the two
    columns of the neighbours' pasts that it averages.
    """
    for side in SIDES:
        yield from _payments(side, stepped=stepped)
    for group in _GROUPS:
        yield from _neighbours(group, past_count, illicit_share)
    mutual = "accounts that both paid and were paid by {account} in this window"
    yield FeatureSpec.single("mutual_partners", mutual, "count")
    known = ("known_illicit", "known_licit")
    yield FeatureSpec("label", "the label on {account} itself", "flag", known, _label)


def of_edges(*, stepped: bool) -> Iterator[FeatureSpec]:
    """An edge's amount and time against those of the window's other edges."""
    yield amount_against("src_received", "the mean that the payer got in this window")
    yield amount_against("dst_sent", "the mean that the payee paid in this window")
    for name, direction in DIRECTIONS.items():
        description = f"payments {direction} in this window"
        yield FeatureSpec(f"{name}_count", description, "count", (f"{name}.edges",))
    for name in NEAREST_WORDS:
        yield _gaps(name, stepped=stepped)
    yield SELF_TRANSFER
    yield FeatureSpec(
        "position", "how far into its window it came", "share", ("position",), _position
    )


def amount_against(reference: str, words: str, *more_columns: str) -> FeatureSpec:
    """The column `amount_over_<reference>`, which is `log1p(amount) − log1p(usual)`."""
    column = f"amount_over_{reference}"

    def phrase(values: Values) -> str:
        # For small amounts the column is no ratio.
        size = abs(values["amount"])
        log_usual = math.log1p(size) - values[column]
        if math.isnan(log_usual):
            return "unknown"
        if log_usual <= 1e-6 * math.log1p(size):  # within the column's rounding
            return f"{money(size)} against 0"
        return f"{number(size / math.expm1(min(log_usual, 700)))} times"

    description, columns = f"the amount against {words}", (column, *more_columns)
    return FeatureSpec(column, description, "number", columns, phrase, also_reads=("amount",))


def _label(values: Values) -> str:
    if values["known_illicit"]:
        return "illicit"
    return "licit" if values["known_licit"] else "none"


def _payments(side: str, *, stepped: bool) -> Iterator[FeatureSpec]:
    """The payments that an account made, or those that it received."""
    verb, partners = VERBS[side], "payees" if side == "out" else "payers"
    payments = f"payments that {{account}} {verb}"

    def degree(values: Values) -> str:
        text, others = count(values[f"{side}_degree"]), values[partners]
        link = "to" if side == "out" else "from"
        return f"{text}, {link} {counted(others, 'account')}" if others else text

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
        phrase=lambda values: duration(values[f"since_{side}"], stepped=stepped),
    )


def _neighbours(group: str, past_count: str, illicit_share: str) -> Iterator[FeatureSpec]:
    """The means over an account's payers, or over its payees."""
    whom = _GROUPS[group]

    def both_sides(measure: str) -> tuple[str, ...]:
        return tuple(f"{group}.{side}_{measure}" for side in SIDES)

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
    yield mean("past_count", "earlier payments of", "count", past_count)


def _gaps(name: str, *, stepped: bool) -> FeatureSpec:
    columns = (f"since_{name}", f"until_{name}")

    def phrase(values: Values) -> str:
        since, until = (values[column] for column in columns)
        if since < 0:
            return f"one {duration(-since, stepped=stepped)} after, as this one came late"
        before = "none" if math.isnan(since) else duration(since, stepped=stepped)
        if math.isnan(until):
            return f"{before} before, none later in this window"
        return f"{before} before, {duration(until, stepped=stepped)} after"

    description = f"the nearest other payments {NEAREST_WORDS[name]}"
    return FeatureSpec(f"gaps_{name}", description, "duration", columns, phrase)


def _position(values: Values) -> str:
    part = values["position"]
    return "it belongs before it, and came late" if part < 0 else share(part)
