"""The declarations of the columns that `edges` computes."""

from collections.abc import Iterator

from ...config.history import HistoryConfig
from ...state.pairs import PAIR_COUNTERS
from .. import in_window_specs
from ..formatting import at_least, of_which
from ..spec import FeatureSpec, Values


def declare(config: HistoryConfig) -> Iterator[FeatureSpec]:
    """The features of an edge, apart from those that came with it."""
    yield in_window_specs.amount_against("src_usual", "what the payer usually pays")
    yield in_window_specs.amount_against("dst_usual", "what the payee usually gets")
    yield from (_pair(*each) for each in in_window_specs.DIRECTIONS.items())
    yield from in_window_specs.of_edges(stepped=config.axis.stepped)


def _pair(name: str, direction: str) -> FeatureSpec:
    columns = tuple(f"{name}.past_{counter}" for counter in PAIR_COUNTERS)

    def phrase(values: Values) -> str:
        return of_which(*(at_least(values[column]) for column in columns))

    description = f"earlier payments {direction}"
    return FeatureSpec(f"past_{name}", description, "count", columns, phrase)
