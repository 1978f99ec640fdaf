"""What a payment found as it arrived: its pair's past, and how usual its amount is."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from ....models.core import inline, kernel
from ...state import Records
from ..formatting import count, number, of_which
from ..in_window import DIRECTIONS, amount_against, ratio_of_two
from ..spec import Block, FeatureSpec, Values
from .activity import Times

_LEAST_DEVIATION = 0.1  # of log amounts, or an account that always pays the same would divide by 0
_ROUNDEST = 5  # zeros at the end of an amount in cents: a multiple of 1,000


_COLUMNS = (
    *(
        name
        for pair in DIRECTIONS
        for name in (
            *(f"{pair}.{key}" for key in ("count", "illicit", "licit")),
            f"since_{pair}",
            f"amount_over_{pair}_usual",
        )
    ),
    *(f"since_{end}_{verb}" for end in ("src", "dst") for verb in ("sent", "received")),
    *(f"amount_over_{end}_usual{unit}" for end in ("src", "dst") for unit in ("", ".deviations")),
    "amount_over_src_received_week",
    "round_amount",
)
_WIDTH = len(_COLUMNS)


def block(measures: Records, amounts: NDArray[np.float64]) -> Block:
    """The columns of some `PAYMENT_MEASURES`, for payments of these amounts."""
    return Block(_COLUMNS, _values(measures, amounts))


@kernel
def _values(measures: Records, amounts: NDArray[np.float64]) -> NDArray[np.float32]:
    out, least = np.empty((_WIDTH, len(amounts)), np.float32), np.float32(_LEAST_DEVIATION)
    for n, found in enumerate(measures):
        size = np.float32(np.log1p(abs(amounts[n])))
        above_src, above_dst = size - found["src_log_mean"], size - found["dst_log_mean"]
        row = (
            found["pair_count"],
            found["pair_illicit"],
            found["pair_licit"],
            found["pair_since"],
            size - np.log1p(ratio_of_two(found["pair_amount"], found["pair_count"])),
            found["reverse_count"],
            found["reverse_illicit"],
            found["reverse_licit"],
            found["reverse_since"],
            size - np.log1p(ratio_of_two(found["reverse_amount"], found["reverse_count"])),
            found["since_src_sent"],
            found["since_src_received"],
            found["since_dst_sent"],
            found["since_dst_received"],
            above_src,
            above_src / (found["src_log_deviation"] + least),
            above_dst,
            above_dst / (found["dst_log_deviation"] + least),
            size - np.log1p(found["src_received_week"]),
            np.float32(_trailing_zeros(amounts[n])),
        )
        for k in range(_WIDTH):
            out[k, n] = row[k]
    return out


@inline
def _trailing_zeros(amount: float) -> int:
    """Of an amount in cents. People choose round amounts, while prices and fees do not."""
    cents, zeros = round(abs(amount) * 100) if abs(amount) < 1e15 else 0, 0
    while cents > 0 and cents % 10 == 0 and zeros < _ROUNDEST:
        cents, zeros = cents // 10, zeros + 1
    return zeros


def specs(times: Times) -> Iterator[FeatureSpec]:
    """Declare the columns of `block`, except the `since_…` gaps that `in_window` declares."""
    for pair, direction in DIRECTIONS.items():
        yield _pair(pair, direction)
        yield amount_against(f"{pair}_usual", f"the mean of earlier payments {direction}")
    for end, words in (("src", "the payer usually pays"), ("dst", "the payee usually gets")):
        yield amount_against(f"{end}_usual", f"what {words}", f"amount_over_{end}_usual.deviations")
    yield amount_against("src_received_week", "what the payer has lately been paid")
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
        return of_which(*(count(values[column]) for column in (total, illicit, licit)))

    description = f"earlier payments {direction}"
    return FeatureSpec(f"past_{name}", description, "count", (total, illicit, licit), phrase)
