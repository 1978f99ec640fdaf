"""Features in words.

Many features tell one fact, such as a count at three half-lives, and a model leans on them
together. So they are named, and taken away, as one *factor*. Each feature is in exactly one.
"""

import math
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

from ..config.history import HistoryConfig
from .featuriser import Featuriser
from .formatting import count, counted, duration, money, number, share

Values = Mapping[str, float]  # by the feature's name
Categories = Mapping[str, str | None]  # by the factor's code

_ROLES = {"src": "the payer", "dst": "the payee", "node": "the account"}


@dataclass(frozen=True, slots=True, eq=False)
class Factor:
    """`columns` are its features' places in one of `Snapshot.rows`. Its words may read more."""

    code: str
    what: str
    columns: dict[str, int]
    is_category: bool
    _spell: Callable[[Values], str]
    _read: dict[str, int]

    def spell(self, row: Sequence[float], categories: Categories | None = None) -> str:
        if categories and (text := categories.get(self.code)) is not None:
            return repr(text[:100])
        return self._spell({name: row[n] for name, n in self._read.items()})


class _Phrase(NamedTuple):
    code: str
    features: str  # a regular expression
    what: str
    spell: Callable[[Values], str]
    is_category: bool = False
    beside: tuple[str, ...] = ()  # other factors' features that `spell` needs


def factors_of(featuriser: Featuriser) -> list[Factor]:
    names, rules, edges = featuriser.names(), featuriser.rules, featuriser.task == "edge"
    blocks = [
        (role, names["nodes"], _about_account(_ROLES[role], rules))
        for role in (("src", "dst") if edges else ("node",))
    ]
    blocks += [("edge", names["edges"], _about_edge(rules))] if edges else []
    factors, first = [], 0
    for role, features, phrases in blocks:
        places = {name: first + n for n, name in enumerate(features)}
        unclaimed = dict(places)
        for code, pattern, what, spell, is_category, beside in phrases:
            own = [name for name in unclaimed if re.fullmatch(pattern, name, re.S)]
            if own:
                columns = {name: unclaimed.pop(name) for name in own}
                read = columns | {name: places[name] for name in beside}
                what = what[0].upper() + what[1:]
                factors.append(Factor(f"{role}.{code}", what, columns, is_category, spell, read))
        first += len(features)
    return factors


def _about_account(who: str, rules: HistoryConfig) -> Iterator[_Phrase]:
    span = partial(_span, rules=rules)
    for side, verb, partners in (("out", "made", "payees"), ("in", "received", "payers")):
        yield from _about_side(who, side, verb, partners, rules)
    for group, whose in (("payers", f"that paid {who}"), ("payees", f"that {who} paid")):
        yield from _about_neighbours(group, f"the accounts {whose} in this window", rules)
    mutual = f"accounts that both paid and were paid by {who} in this window"
    yield _one("mutual_partners", mutual, count)
    yield _Phrase(
        "age",
        "new|age",
        f"time since {who} was first seen",
        lambda v: "new" if v["new"] else span(v["age"] * rules.spec.length / rules.axis.second),
    )
    yield _Phrase(
        "label",
        "known_illicit|known_licit",
        f"the label on {who} itself",
        lambda v: "illicit" if v["known_illicit"] else "licit" if v["known_licit"] else "none",
    )
    yield _Phrase(
        "partners",
        "partners.*",
        f"accounts that {who} dealt with in this window",
        lambda v: count(v["partners"]),
    )
    yield from _own(who, rules.node_features.numbers, rules.node_features.categories)


def _about_side(
    who: str, side: str, verb: str, partners: str, rules: HistoryConfig
) -> Iterator[_Phrase]:
    lately, long = (f"{pick(rules.half_lives):g}w" for pick in (min, max))

    def faded(name: str, spell: Callable[[float], str], values: Values) -> str:
        whole, recent = (spell(values[f"{side}_{name}.{each}"]) for each in (long, lately))
        return whole if lately == long or whole == "0" else f"{whole} over time and {recent} lately"

    def illicit(values: Values) -> str:
        part, text = values[f"{side}_illicit_share.{long}"], faded("illicit", count, values)
        if part == 0:
            return "none of those labelled"
        return f"{text}; {share(part)} of those labelled" if part > 0 and text != "0" else text

    def degree(values: Values) -> str:
        text, others = count(values[f"{side}_degree"]), values.get(partners, 0)
        link = "to" if side == "out" else "from"
        return f"{text}, {link} {counted(others, 'account')}" if others else text

    payments = f"payments that {who} {verb}"
    yield _Phrase(
        f"{side}_degree", f"{side}_degree|{partners}", f"{payments} in this window", degree
    )
    yield _one(f"{side}_amount", f"the sum of the {payments} in this window", money)
    yield _one(
        f"since_{side}",
        f"time since {who} last {verb} a payment, at this window's start",
        partial(_span, rules=rules),
    )
    for name, what, spell in (
        ("count", f"earlier {payments}", partial(faded, "count", count)),
        ("amount", f"the sum of the earlier {payments}", partial(faded, "amount", money)),
        ("illicit", f"illicit {payments} earlier", illicit),
        ("licit", f"licit {payments} earlier", partial(faded, "licit", count)),
    ):
        yield _Phrase(f"past_{side}_{name}", rf"{side}_{name}[._].*w", what, spell)


def _about_neighbours(group: str, whom: str, rules: HistoryConfig) -> Iterator[_Phrase]:
    long = f"{max(rules.half_lives):g}w"

    def both(spell: Callable[[float], str], name: str, values: Values, of: str = "") -> str:
        verbs = {"out": "paid" if spell is money else "made", "in": "received"}
        sides = {verb: values[f"{group}.{side}_{name}"] for side, verb in verbs.items()}
        known = [f"{spell(n)} {of}{verb}" for verb, n in sides.items() if not math.isnan(n)]
        return ", ".join(known) or "unknown"

    def illicit(values: Values) -> str:
        text = both(share, f"illicit_share.{long}", values, "of those they ")
        known = values[f"{group}.known_illicit"]
        return f"{text}; {share(known)} of the accounts are illicit" if known > 0 else text

    yield _Phrase(
        f"{group}_illicit",
        rf"{group}\..*illicit.*",
        f"illicit payments in the past of {whom}",
        illicit,
    )
    yield _Phrase(
        f"{group}_new",
        rf"{group}\.new",
        f"new ones among {whom}",
        lambda v: share(v[f"{group}.new"]),
    )
    for name, what, spell, measure in (
        ("degree", "payments of", count, "degree"),
        ("amount", "money moved by", money, "amount"),
        ("past_count", "earlier payments of", count, f"count.{long}"),
    ):
        yield _Phrase(
            f"{group}_{name}",
            rf"{group}\.(out|in)_{re.escape(measure)}",
            f"{what} {whom}, on average",
            partial(both, spell, measure),
        )


def _about_edge(rules: HistoryConfig) -> Iterator[_Phrase]:
    def times(name: str, values: Values) -> str:
        """The feature is `log1p(amount) − log1p(usual)`, which for small amounts is no ratio."""
        size = abs(values["amount"])
        log_usual = math.log1p(size) - values[name]
        if math.isnan(log_usual):
            return "unknown"
        if log_usual <= 1e-6 * math.log1p(size):  # which is within the feature's rounding
            return f"{money(size)} against 0"
        return f"{number(size / math.expm1(min(log_usual, 700)))} times"

    def past(name: str, values: Values) -> str:
        total, illicit, licit = (
            count(values[f"{name}.past_{each}"]) for each in ("count", "illicit", "licit")
        )
        return total if total == "0" else f"{total}, of which {illicit} illicit and {licit} licit"

    def around(name: str, values: Values) -> str:
        since, until = (values[f"{way}_{name}"] for way in ("since", "until"))
        if since < 0:
            return f"one {_span(-since, rules)} after, as this one came late"
        before = "none" if math.isnan(since) else _span(since, rules)
        after = "none later in this window" if math.isnan(until) else f"{_span(until, rules)} after"
        return f"{before} before, {after}"

    def position(part: float) -> str:
        return "it belongs before it, and came late" if part < 0 else share(part)

    yield _one("amount", "the amount", money)
    for name, usual in (
        ("src_usual", "what the payer usually pays"),
        ("dst_usual", "what the payee usually gets"),
        ("src_received", "the mean that the payer got in this window"),
        ("dst_sent", "the mean that the payee paid in this window"),
    ):
        code, what = f"amount_over_{name}", f"the amount against {usual}"
        yield _Phrase(code, code, what, partial(times, code), beside=("amount",))
    for name, way in (("pair", "from the payer to the payee"), ("reverse", "back from the payee")):
        yield _one(f"{name}.edges", f"payments {way} in this window", count, code=f"{name}_count")
        yield _Phrase(
            f"past_{name}",
            rf"{name}\.past_.*",
            f"earlier payments {way}, faded by age",
            partial(past, name),
        )
    for name, which in (
        ("src_sent", "that the payer made"),
        ("src_received", "that the payer received"),
        ("dst_sent", "that the payee made"),
        ("dst_received", "that the payee received"),
        ("reverse", "back from the payee"),
    ):
        what = f"the nearest other payments {which}"
        yield _Phrase(f"gaps_{name}", f"(since|until)_{name}", what, partial(around, name))
    yield _one(
        "self_transfer", "payer and payee are one account", lambda yes: "yes" if yes else "no"
    )
    yield _one("position", "how far into its window it came", position)
    yield from _own("the payment", rules.edge_features.numbers, rules.edge_features.categories)


def _own(whose: str, numbers: Sequence[str], categories: Sequence[str]) -> Iterator[_Phrase]:
    def bucket(values: Values) -> str:
        filled = [name.rpartition("#")[2] for name, value in values.items() if value]
        return f"one in hash bucket {filled[0]}" if filled else "none"

    for name in numbers:
        yield _one(f"own.{name}", f"{whose}'s feature {name}", number)
    for name in categories:
        pattern = rf"own\.{re.escape(name)}#\d+"
        yield _Phrase(f"own.{name}", pattern, f"{whose}'s {name}", bucket, is_category=True)


def _one(name: str, what: str, spell: Callable[[float], str], code: str = "") -> _Phrase:
    return _Phrase(code or name, re.escape(name), what, lambda values: spell(values[name]))


def _span(value: float, rules: HistoryConfig) -> str:
    return "never" if math.isnan(value) else duration(value, stepped=rules.axis.stepped)
