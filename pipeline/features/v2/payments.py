"""What a payment found as it arrived: its pair's past, and how usual its amount is."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from ....models.core.jit import kernel
from ..formatting import count, number
from ..in_window_specs import DIRECTIONS, amount_against
from ..ratio import ratio
from ..spec import Columns, FeatureSpec, Values
from .phrases import Times

_LEAST_DEVIATION = 0.1  # of log amounts, or an account that always pays the same would divide by 0
_ROUNDEST = 5  # zeros at the end of an amount in cents: a multiple of 1,000


def columns(measures: Columns, amount: NDArray[np.float64]) -> Columns:
    """The columns of some `PAYMENT_MEASURES`, for payments of these amounts."""
    log_amount, found = np.log1p(np.abs(amount)).astype(np.float32), {}
    for pair in DIRECTIONS:
        for key in ("count", "illicit", "licit"):
            found[f"{pair}.{key}"] = measures[f"{pair}_{key}"]
        found[f"since_{pair}"] = measures[f"{pair}_since"]
        usual = ratio(measures[f"{pair}_amount"], measures[f"{pair}_count"])
        found[f"amount_over_{pair}_usual"] = log_amount - np.log1p(usual)
    found |= {key: values for key, values in measures.items() if key.startswith("since_")}
    for end in ("src", "dst"):
        found[f"amount_over_{end}_usual"] = above = log_amount - measures[f"{end}_log_mean"]
        deviation = measures[f"{end}_log_deviation"] + _LEAST_DEVIATION
        found[f"amount_over_{end}_usual.deviations"] = above / deviation
    found["amount_over_src_received_week"] = log_amount - np.log1p(measures["src_received_week"])
    found["round_amount"] = _trailing_zeros(amount)
    return found


@kernel
def _trailing_zeros(amounts: NDArray[np.float64]) -> NDArray[np.float32]:
    """Of each amount in cents. People choose round amounts, while prices and fees do not."""
    zeros = np.zeros(len(amounts), np.float32)
    for n, amount in enumerate(amounts):
        cents = round(abs(amount) * 100) if abs(amount) < 1e15 else 0
        while cents > 0 and cents % 10 == 0 and zeros[n] < _ROUNDEST:
            cents, zeros[n] = cents // 10, zeros[n] + 1
    return zeros


def specs(times: Times) -> Iterator[FeatureSpec]:
    """Declare `columns`, but for the gaps that `in_window_specs` pairs with those that follow."""
    for pair, direction in DIRECTIONS.items():
        yield _pair(pair, direction)
        yield amount_against(f"{pair}_usual", f"the mean of earlier payments {direction}")
    for end, words in (("src", "the payer usually pays"), ("dst", "the payee usually gets")):
        yield amount_against(f"{end}_usual", f"what {words}", f"amount_over_{end}_usual.deviations")
    yield amount_against("src_received_week", f"what the payer got in about {times.span(7)}")
    yield FeatureSpec("round_amount", "round amount", "count", ("round_amount",), _roundness)
    yield FeatureSpec(
        name="since_pair",
        description="time since the payer last paid the payee",
        unit="duration",
        columns=("since_pair",),
        phrase=lambda values: times.elapsed(values["since_pair"]),
    )


def _roundness(values: Values) -> str:
    zeros = values["round_amount"]
    if not 2 <= zeros <= _ROUNDEST:
        return "no"
    return f"a multiple of {number(10 ** (round(zeros) - 2))}" if zeros >= 3 else "a whole number"


def _pair(name: str, direction: str) -> FeatureSpec:
    total, illicit, licit = (f"{name}.{key}" for key in ("count", "illicit", "licit"))

    def phrase(values: Values) -> str:
        if not values[total] > 0:
            return "none"
        known = f"{count(values[illicit])} illicit and {count(values[licit])} licit"
        return f"{count(values[total])}, of which {known}"

    description = f"earlier payments {direction}"
    return FeatureSpec(f"past_{name}", description, "count", (total, illicit, licit), phrase)
