"""An edge's features: its amount and timing against its accounts' habits, and its pair's past."""

from collections.abc import Iterator

import numpy as np

from ...config import HistoryConfig
from ...state import ACCOUNT_COUNTERS, PAIR_COUNTERS, PairState, WindowContext
from .. import in_window
from ..formatting import at_least, of_which
from ..in_window import ratio
from ..spec import Columns, FeatureSpec, Values
from .nodes import counters


def compute(context: WindowContext, config: HistoryConfig) -> Columns:
    """The columns that `declare` describes."""
    return _amounts(context) | _pairs(context) | _timing(context, config)


def _amounts(context: WindowContext) -> Columns:
    graph, past = context.graph, counters(context.accounts, ACCOUNT_COUNTERS)
    log_size, columns = np.log1p(np.abs(graph.amount)), {}
    for name, side, node in (("src_usual", "out", graph.src), ("dst_usual", "in", graph.dst)):
        usual = ratio(past[f"{side}_amount"], past[f"{side}_count"])
        columns[f"amount_over_{name}"] = log_size - np.log1p(usual)[node]
    return columns | in_window.amounts(graph)


def _pairs(context: WindowContext) -> Columns:
    graph, past = context.graph, context.view(PairState)
    columns = in_window.repeats(graph)
    for name, records in (("pair", past.forward), ("reverse", past.reverse)):
        for counter, values in counters(records, PAIR_COUNTERS).items():
            columns[f"{name}.past_{counter}"] = values[graph.pair]
    return columns | {"self_transfer": graph.src == graph.dst}


def _timing(context: WindowContext, config: HistoryConfig) -> Columns:
    graph, accounts = context.graph, context.accounts
    in_history = {
        "src_sent": accounts["last_out"][graph.src],
        "src_received": accounts["last_in"][graph.src],
        "dst_sent": accounts["last_out"][graph.dst],
        "dst_received": accounts["last_in"][graph.dst],
        "reverse": context.view(PairState).reverse["last"][graph.pair],
    }
    return in_window.timing(graph, config.spec.start(context.window.index), config, in_history)


def declare(config: HistoryConfig) -> Iterator[FeatureSpec]:
    """The features of an edge, apart from those that came with it."""
    yield in_window.amount_against("src_usual", "what the payer usually pays")
    yield in_window.amount_against("dst_usual", "what the payee usually gets")
    yield from (_pair(*each) for each in in_window.DIRECTIONS.items())
    yield from in_window.of_edges(stepped=config.axis.stepped)


def _pair(name: str, direction: str) -> FeatureSpec:
    columns = tuple(f"{name}.past_{counter}" for counter in PAIR_COUNTERS)

    def phrase(values: Values) -> str:
        return of_which(*(at_least(values[column]) for column in columns))

    description = f"earlier payments {direction}"
    return FeatureSpec(f"past_{name}", description, "count", columns, phrase)
