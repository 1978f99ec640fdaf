"""The declarations of the columns that `edges` computes."""

import math
from collections.abc import Iterator

from ...config.history import HistoryConfig
from ...state.pairs import PAIR_COUNTERS
from ..formatting import count, duration, money, number, share
from ..spec import FeatureSpec, Values


def declare(config: HistoryConfig) -> Iterator[FeatureSpec]:
    """The features of an edge, apart from those that came with it."""
    yield _amount_against("src_usual", "what the payer usually pays")
    yield _amount_against("dst_usual", "what the payee usually gets")
    yield _amount_against("src_received", "the mean that the payer got in this window")
    yield _amount_against("dst_sent", "the mean that the payee paid in this window")
    yield from _pair("pair", "from the payer to the payee")
    yield from _pair("reverse", "back from the payee")
    yield _gaps(config, "src_sent", "that the payer made")
    yield _gaps(config, "src_received", "that the payer received")
    yield _gaps(config, "dst_sent", "that the payee made")
    yield _gaps(config, "dst_received", "that the payee received")
    yield _gaps(config, "reverse", "back from the payee")
    yield FeatureSpec.single("self_transfer", "payer and payee are one account", "flag")
    yield FeatureSpec(
        "position", "how far into its window it came", "share", ("position",), _position
    )


def _amount_against(reference: str, words: str) -> FeatureSpec:
    column = f"amount_over_{reference}"

    def phrase(values: Values) -> str:
        # The column is `log1p(amount) − log1p(usual)`, which for small amounts is no ratio.
        size = abs(values["amount"])
        log_usual = math.log1p(size) - values[column]
        if math.isnan(log_usual):
            return "unknown"
        if log_usual <= 1e-6 * math.log1p(size):  # within the column's rounding
            return f"{money(size)} against 0"
        return f"{number(size / math.expm1(min(log_usual, 700)))} times"

    description = f"the amount against {words}"
    return FeatureSpec(column, description, "number", (column,), phrase, also_reads=("amount",))


def _pair(name: str, direction: str) -> Iterator[FeatureSpec]:
    columns = tuple(f"{name}.past_{counter}" for counter in PAIR_COUNTERS)

    def phrase(values: Values) -> str:
        total, illicit, licit = (count(values[column]) for column in columns)
        return total if total == "0" else f"{total}, of which {illicit} illicit and {licit} licit"

    now, earlier = f"payments {direction} in this window", f"earlier payments {direction}"
    yield FeatureSpec(f"{name}_count", now, "count", (f"{name}.edges",))
    yield FeatureSpec(f"past_{name}", f"{earlier}, faded by age", "count", columns, phrase)


def _gaps(config: HistoryConfig, name: str, which: str) -> FeatureSpec:
    columns, stepped = (f"since_{name}", f"until_{name}"), config.axis.stepped

    def phrase(values: Values) -> str:
        since, until = (values[column] for column in columns)
        if since < 0:
            return f"one {duration(-since, stepped=stepped)} after, as this one came late"
        before = "none" if math.isnan(since) else duration(since, stepped=stepped)
        if math.isnan(until):
            return f"{before} before, none later in this window"
        return f"{before} before, {duration(until, stepped=stepped)} after"

    description = f"the nearest other payments {which}"
    return FeatureSpec(f"gaps_{name}", description, "duration", columns, phrase)


def _position(values: Values) -> str:
    part = values["position"]
    return "it belongs before it, and came late" if part < 0 else share(part)
