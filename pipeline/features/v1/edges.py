"""An edge's features: its amount and timing against its accounts' habits, and its pair's past."""

import numpy as np

from ...config.history import HistoryConfig
from ...state.accounts import ACCOUNT_COUNTERS
from ...state.pairs import PAIR_COUNTERS, PairState
from ...state.window_context import WindowContext
from .. import in_window
from ..ratio import ratio
from ..spec import Columns
from .counters import counters


def compute(context: WindowContext, config: HistoryConfig) -> Columns:
    """The columns that `edge_specs` declares."""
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
