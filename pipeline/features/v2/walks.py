"""The walks between a payment's two ends, by the laundering patterns that they form.

A walk's *shape* has a character for each step from the payer to the payee: ">" where the money went
the same way, and "<" where it went against it. So "<<" closes a cycle of three accounts.
"""

from collections.abc import Iterator, Sequence
from functools import cache
from itertools import product

import numpy as np
from numpy.typing import NDArray

from ....models.core import jit
from ...state.memory import RECENT_DAYS, walks as kernel
from ..formatting import counted, number
from ..spec import Block, FeatureSpec, Phrase, Values
from .activity import Times

Walks = NDArray[np.float32]  # [E, ROWS, LANES], from `count_walks`

SHAPES = ["".join(steps) for length in (2, 3, 4) for steps in product("><", repeat=length)]
# The shapes that a payment completes in each pattern, the shortest first.
PATTERNS = {
    "cycle": ("<<", "<<<", "<<<<"),
    "scatter_gather": (">>", ">><", "<>>", ">>>"),
    "bipartite": ("><>",),
}
_SHARED = {"<>": "payer", "><": "payee"}
_OTHERS = [
    shape
    for shape in SHAPES
    if shape not in _SHARED and not any(shape in each for each in PATTERNS.values())
]

_WEIGHTED = {
    "normalised": kernel.NORMALISED,
    "recent": kernel.RECENT,
    "signed": kernel.SIGNED,
    "illicit": kernel.ILLICIT,
}
_ROWS = {2: kernel.TWO_STEPS, 3: kernel.THREE_STEPS, 4: kernel.FOUR_STEPS}
_LAST_STEPS = "<>"  # by the payee's side: what it paid, and what it received
# A step of a normalised walk weighs about a tenth. This brings walks into the scaler's log range.
_GAIN = 10.0
_TILE = 32  # payments whose walks stay in the first-level cache


def block(walks: Walks, of_edge: NDArray[np.int64] | None = None) -> Block:
    """The count of each shape among recent pairs, and the weighted sums by length.

    `of_edge` has each edge's row of `walks`, if edges share rows.
    """
    of_edge = np.arange(len(walks)) if of_edge is None else of_edge.astype(np.int64, copy=False)
    names, rows, lanes, gains = _sources()
    return Block(names, _values(walks, of_edge, rows, lanes, gains))


@jit.kernel
def _values(
    walks: Walks,
    of_edge: NDArray[np.int64],
    rows: NDArray[np.int64],
    lanes: NDArray[np.int64],
    gains: NDArray[np.float32],
) -> NDArray[np.float32]:
    out = np.zeros((len(rows), len(of_edge)), np.float32)
    for first in range(0, len(of_edge), _TILE):
        for k, row in enumerate(rows):
            start, stop = (kernel.FOUR_STEPS, row) if row == kernel.ROWS else (row, row + 1)
            for n in range(first, min(first + _TILE, len(of_edge))):
                for each in range(start, stop):
                    out[k, n] += walks[of_edge[n], each, lanes[k]]
                out[k, n] *= gains[k]
    return out


@cache
def _sources() -> tuple[list[str], NDArray[np.int64], NDArray[np.int64], NDArray[np.float32]]:
    """Each column's name, row, lane and gain. The row `ROWS` sums those of four steps."""
    found = {f"walks.{shape}": (*_cell(shape), 1.0) for shape in SHAPES}
    for name, lane in _WEIGHTED.items():
        gain = 1 if lane == kernel.ILLICIT else _GAIN
        for length, (side, step) in product((2, 3), enumerate(_LAST_STEPS)):
            found[f"walks.{name}.{length}{step}"] = _ROWS[length] + side, lane, gain**length
        found[f"walks.{name}.4"] = kernel.ROWS, lane, gain**4
    for side, step in enumerate(_LAST_STEPS):
        row = kernel.TWO_STEPS_LAST_ILLICIT + side
        found[f"walks.signed.2{step}illicit"] = row, kernel.SIGNED, _GAIN**2
    rows, lanes, gains = map(np.array, zip(*found.values(), strict=True))
    return list(found), rows, lanes, gains.astype(np.float32)


def powers(walks: Walks) -> Walks:
    """`GraphSnapshot.walks`, for the normalised, the recent and the signed adjacency.

    The pair's own payments are features already, so the first power is zero.
    """
    signals = walks[:, :, kernel.NORMALISED : kernel.SIGNED + 1]
    found = np.zeros((len(walks), signals.shape[2], 4), np.float32)
    for length, first in _ROWS.items():
        for row in range(first, first + (4 if length == 4 else 2)):
            found[:, :, length - 1] += signals[:, row]
    return found


def _cell(shape: str) -> tuple[int, int]:
    """The row and the lane in which `count_walks` counts a shape."""
    from_payer = [int(step == "<") for step in shape[: min(len(shape) - 1, 2)]]
    from_payee = [int(step == ">") for step in reversed(shape[len(from_payer) :])]
    row = from_payee[0] if len(from_payee) == 1 else 2 * from_payee[0] + from_payee[1]
    return _ROWS[len(shape)] + row, 2 * from_payer[0] + sum(from_payer[1:])


def specs(times: Times) -> Iterator[FeatureSpec]:
    """Declare `block`."""
    lately = f"in {times.span(RECENT_DAYS)}"

    def total(values: Values, shapes: Sequence[str]) -> float:
        return sum(values[f"walks.{shape}"] for shape in shapes)

    def cycles(values: Values) -> str:
        for shape in PATTERNS["cycle"]:
            if (found := values[f"walks.{shape}"]) > 0:
                return f"closes {counted(found, 'cycle')} of {len(shape) + 1} accounts {lately}"
        return "none"

    def routes(values: Values) -> str:
        found = total(values, PATTERNS["scatter_gather"])
        return (
            f"{counted(found, 'other route')} between the same ends {lately}" if found else "none"
        )

    def bipartite(values: Values) -> str:
        if not (found := total(values, PATTERNS["bipartite"])):
            return "none"
        return f"{counted(found, 'time')} {lately}, two payers paid the same two new payees"

    def shared(values: Values) -> str:
        counts = (counted(values[f"walks.{shape}"], noun) for shape, noun in _SHARED.items())
        return f"{' and '.join(counts)} {lately}"

    def closeness(values: Values) -> str:
        if (recent := total(values, SHAPES)) > 0:
            return f"{counted(recent, 'path')} of up to 4 steps {lately}"
        older = any(values[name] for name in _weighted("normalised"))
        return f"only paths from over {times.span(RECENT_DAYS)} ago" if older else "none"

    def labels(values: Values) -> str:
        illicit = sum(values[name] for name in _weighted("illicit"))
        if illicit > 0:
            return f"{number(illicit)} made only of payments known to be illicit"
        balance = sum(values[name] for name in _weighted("signed"))
        if not balance:
            return "none"
        return "their labels speak " + ("against this payment" if balance < 0 else "for it")

    def counts(name: str, description: str, shapes: Sequence[str], phrase: Phrase) -> FeatureSpec:
        names = tuple(f"walks.{shape}" for shape in shapes)
        return FeatureSpec(name, description, "count", names, phrase, compared=False)

    yield counts("cycle", "cycle", PATTERNS["cycle"], cycles)
    yield counts("scatter_gather", "scatter-gather", PATTERNS["scatter_gather"], routes)
    yield counts("bipartite", "bipartite pattern", PATTERNS["bipartite"], bipartite)
    yield counts("shared", "new counterparties that both ends share", list(_SHARED), shared)
    other_counts = tuple(f"walks.{shape}" for shape in _OTHERS)
    yield FeatureSpec(
        name="paths",
        description="other paths between the payer and the payee",
        unit="count",
        columns=(*other_counts, *_weighted("normalised"), *_weighted("recent")),
        phrase=closeness,
        also_reads=tuple(f"walks.{shape}" for shape in SHAPES if shape not in _OTHERS),
    )
    last_illicit = (f"walks.signed.2{step}illicit" for step in _LAST_STEPS)
    yield FeatureSpec(
        name="labelled_paths",
        description="labelled paths between the payer and the payee",
        unit="count",
        columns=(*_weighted("signed"), *_weighted("illicit"), *last_illicit),
        phrase=labels,
        compared=False,
    )


def _weighted(name: str) -> list[str]:
    endings = [f"{length}{step}" for length in (2, 3) for step in _LAST_STEPS]
    return [f"walks.{name}.{ending}" for ending in (*endings, "4")]
