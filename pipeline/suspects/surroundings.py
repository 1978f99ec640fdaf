"""Measures the suspicion around payments: at each end, two hops away, and between the ends.

A second stage is trained on these very columns, so they never change.

An account has two *lists*, of the suspects that it paid and of those that it was paid. List
`2·account + side` holds only the most suspicious, which bounds the work at a hub.
"""

from dataclasses import replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ...models.core import Rows, inline, kernel
from ...models.deft import Surroundings
from ...models.kernels import map_chunks
from ...streams.windowing import FOREVER
from ..state import Keys, Positions, number
from .graph import STRONG, SuspectGraph

_LIST = 24
_CHUNK = 8_192  # payments for one thread
_OUT, _IN = 0, 1
_FOLLOWED = 0.003  # the least suspicion of a hop from which paths of three steps are sought

# A payment's columns begin with these, for each list of its payer and then of its payee. They sum
# the suspicion of the list's other payments:
_EARLIER, _LATER = 0, 1
_NEAR = 2  # less, the further they are from it in time
_ALIKE = 3  # and the further in amount
_STRONGEST = 4  # only the greatest
_CONFIRMED = 5  # only that of known frauds
_BEYOND = 6  # times what their far ends have paid, and in the next column been paid
_SQUARED = 8
_OF_A_LIST = 9
# Then come payments between the same two accounts, by side and by whether they are later; paths of
# two steps and of three between its ends, by the side of each step; and its own odds and age.
_SAME_PAIR = 4 * _OF_A_LIST
_TWO_STEPS = _SAME_PAIR + 4
_THREE_STEPS = _TWO_STEPS + 4
_ODDS = _THREE_STEPS + 8
_AGE, _COLUMNS = _ODDS + 1, _ODDS + 2
_OF_A_SIDE = 5  # an account's columns: the sum, two decayed sums, the greatest, and known frauds

# The network scales by log(1 + x), so columns are in units that make small suspicions count.
_UNITS = np.array([100] * _TWO_STEPS + [1_000] * (_ODDS - _TWO_STEPS) + [100, 10], np.float32)

# What a payment finds as it arrives, by the name of each column. Nothing is later than it then.
_OF_EACH_LIST = {"sum": _EARLIER, "near": _NEAR, "alike": _ALIKE, "strongest": _STRONGEST}
_OF_EACH_LIST |= {"confirmed": _CONFIRMED, "paid_on": _BEYOND + _OUT, "fed": _BEYOND + _IN}
AT_ARRIVAL = {
    **{
        f"{listed}.{name}": _OF_A_LIST * n + column
        for n, listed in enumerate(("src_paid", "src_received", "dst_paid", "dst_received"))
        for name, column in _OF_EACH_LIST.items()
    },
    "between.pair": _SAME_PAIR + 2 * _OUT,
    "between.reverse": _SAME_PAIR + 2 * _IN,
    **{f"between.path{n}": _TWO_STEPS + n for n in range(_ODDS - _TWO_STEPS)},
}
_ARRIVAL_DAYS = 14  # their unit of time
_AT_ARRIVAL = np.array(list(AT_ARRIVAL.values()))
SUSPICION_UNIT = float(_UNITS[0])  # the value of a suspicion of 1, in the columns of a list

# Each entry of a list. `time` is before now, in units of the second stage's `over`.
_ENTRY = np.dtype(
    [
        *[(name, "i4") for name in ("suspect", "far")],
        *[(name, "f4") for name in ("suspicion", "confirmed", "time", "log_amount")],
    ]
)


class _Lists(NamedTuple):
    """List `n` is `entries[starts[n]:starts[n + 1]]`, and their suspicion sums to `totals[n]`."""

    entries: NDArray[np.void]
    starts: Positions
    totals: NDArray[np.float32]


class Neighbourhoods:
    """A suspect graph, indexed by account.

    Accounts are numbered in the order in which they first occur, so no result depends on their ids.

    Args:
        over: The windows that are the unit of time.
        length: The ticks in a window.
    """

    def __init__(self, graph: SuspectGraph, over: int, length: int) -> None:
        self.graph, self._over, self._length = graph, over, length

    @cached_property
    def ends(self) -> Positions:
        """[2, suspects]. The numbers of each suspect's payer and payee."""
        records = self.graph.records
        _, numbers = number(np.column_stack([records["src"], records["dst"]]).ravel())
        return numbers.reshape(-1, 2).T.copy()

    @cached_property
    def accounts(self) -> int:
        return int(self.ends.max(initial=-1)) + 1

    def touched_by(self, suspects: NDArray[np.bool_]) -> NDArray[np.int64]:
        """For each account, how many of some suspects it has paid or been paid."""
        payer, payee = self.ends[:, suspects]
        return np.bincount(np.append(payer, payee[payee != payer]), minlength=self.accounts)

    def around(self, suspects: Positions) -> Surroundings:
        """The second stage's input for some suspects."""
        graph, (own, lists) = self.graph, self._indexed
        features = np.zeros((len(suspects), _COLUMNS), np.float32)
        map_chunks(_measure_chunk, len(suspects), _CHUNK, lists, own, self.ends, suspects, features)
        first, windows = (graph.records[name][suspects] for name in ("first", "window"))
        features[:, _ODDS] = first / np.maximum(1 - first, 1e-6)
        features[:, _AGE] = (graph.window - windows) / self._over

        strong = self.ends[:, graph.suspicion >= STRONG]
        firsts, numbers = number(strong.ravel())
        accounts, row = strong.ravel()[firsts], np.full(self.accounts, len(firsts))
        row[accounts] = np.arange(len(accounts))
        x = np.zeros((len(accounts), 2 * _OF_A_SIDE), np.float32)
        _describe(lists, accounts, x)
        ends = row[self.ends[:, suspects]]
        return Surroundings(x * _UNITS[0], numbers.reshape(2, -1), ends, features * _UNITS)

    @cached_property
    def _indexed(self) -> tuple[NDArray[np.void], _Lists]:
        """Each suspect's own entry, and the lists."""
        graph, records = self.graph, self.graph.records
        own = np.zeros(len(records), _ENTRY)
        own["suspect"], own["suspicion"] = np.arange(len(own)), graph.suspicion
        own["confirmed"] = graph.labels == 1
        own["time"] = (records["time"] - self._latest) / (self._over * self._length)
        own["log_amount"] = np.log(np.maximum(records["amount"], 1e-9))
        return own, _Lists(*_index(own, self.ends, self.accounts + 1))

    @cached_property
    def _latest(self) -> int:
        return int(self.graph.records["time"].max()) if len(self.graph) else 0


class Suspicion:
    """The suspicion that a close has left, for the payments that arrive after it.

    All its labels count, since they were known by that close. One thread at a time may use it.

    Args:
        day: The ticks in a day, or 1 on a stream of steps.
    """

    def __init__(self, graph: SuspectGraph, day: int) -> None:
        index = Neighbourhoods(replace(graph, window=FOREVER), _ARRIVAL_DAYS, day)
        keys = np.empty(index.accounts, np.uint64)
        keys[index.ends] = graph.records["src"], graph.records["dst"]
        order, lists = np.argsort(keys), index._indexed[1]
        scratch = np.zeros(len(lists.totals), np.float32)
        self._index = lists, scratch, keys[order], order, index._latest, _ARRIVAL_DAYS * day

    def found_by(self, src: Keys, dst: Keys, time: Positions, amount: NDArray[np.float64]) -> Rows:
        """The columns `AT_ARRIVAL` of some payments, which do not see one another."""
        given: Any = (src, dst, time, amount)
        return _find(*self._index, *(np.require(each, requirements=["C", "W"]) for each in given))


@kernel
def _find(
    lists: _Lists,
    scratch: NDArray[np.float32],
    keys: Keys,
    numbers: Positions,
    latest: int,
    unit: int,
    src: Keys,
    dst: Keys,
    time: Positions,
    amount: NDArray[np.float64],
) -> Rows:
    found = np.empty((len(src), len(_AT_ARRIVAL)), np.float32)
    payment, ends = np.empty(1, _ENTRY), np.empty((2, 1), np.int64)
    only, features = np.zeros(1, np.int64), np.empty((1, _COLUMNS), np.float32)
    for n in range(len(src)):
        for end, key in enumerate((src[n], dst[n])):
            place = np.searchsorted(keys, key)
            is_known = place < len(keys) and keys[place] == key
            ends[end, 0] = numbers[place] if is_known else len(keys)  # whose lists are empty
        # No earlier than the latest suspect, so that all count as earlier.
        payment[0]["suspect"], payment[0]["time"] = -1, max(time[n] - latest, 0) / unit
        payment[0]["log_amount"] = np.log(abs(amount[n]) if abs(amount[n]) > 1e-9 else 1e-9)
        features.fill(0)
        _measure(0, 1, lists, payment, ends, only, scratch, features)
        for column, source in enumerate(_AT_ARRIVAL):
            found[n, column] = features[0, source] * _UNITS[source]
    return found


@kernel
def _index(
    own: NDArray[np.void], ends: Positions, accounts: int
) -> tuple[NDArray[np.void], Positions, NDArray[np.float32]]:
    starts = np.zeros(2 * accounts + 1, np.int64)
    for n, entry in enumerate(own):
        for side in (_OUT, _IN):
            after = 2 * ends[side, n] + side + 1
            starts[after] = min(starts[after] + (entry["suspicion"] > 0), _LIST)
    starts = np.cumsum(starts)
    entries, filled = np.empty(starts[-1], _ENTRY), starts[:-1].copy()
    for n, entry in enumerate(own):
        for side in (_OUT, _IN):
            listed = 2 * ends[side, n] + side
            place = _room_in(entries, starts, filled, listed, entry["suspicion"])
            if place >= 0:
                entries[place] = entry
                entries[place]["far"] = ends[1 - side, n]
    totals = np.zeros(2 * accounts, np.float32)
    for listed in range(2 * accounts):
        for place in range(starts[listed], starts[listed + 1]):
            totals[listed] += entries[place]["suspicion"]
    return entries, starts, totals


@inline
def _room_in(
    entries: NDArray[np.void], starts: Positions, filled: Positions, listed: int, suspicion: float
) -> int:
    """Make a place in a list, which is sorted by suspicion and then by age, or return −1."""
    place = filled[listed]
    if suspicion <= 0:
        return -1
    if place < starts[listed + 1]:
        filled[listed] += 1
    elif suspicion >= entries[place - 1]["suspicion"]:
        place -= 1
    else:
        return -1
    while place > starts[listed] and entries[place - 1]["suspicion"] <= suspicion:
        entries[place] = entries[place - 1]
        place -= 1
    return int(place)


@kernel
def _describe(lists: _Lists, accounts: Positions, x: Rows) -> None:
    for row, account in enumerate(accounts):
        for side in (_OUT, _IN):
            listed, column = 2 * account + side, _OF_A_SIDE * side
            for place in range(lists.starts[listed], lists.starts[listed + 1]):
                entry = lists.entries[place]
                suspicion, decay = entry["suspicion"], np.exp(entry["time"])
                x[row, column] += suspicion
                x[row, column + 1] += suspicion * decay**4
                x[row, column + 2] += suspicion * decay
                x[row, column + 3] = max(x[row, column + 3], suspicion)
                x[row, column + 4] += entry["confirmed"]


def _measure_chunk(
    start: int,
    stop: int,
    lists: _Lists,
    own: NDArray[np.void],
    ends: Positions,
    suspects: Positions,
    features: Rows,
) -> None:
    _measure(start, stop, lists, own, ends, suspects, np.zeros_like(lists.totals), features)


@kernel
def _measure(
    start: int,
    stop: int,
    lists: _Lists,
    own: NDArray[np.void],
    ends: Positions,
    suspects: Positions,
    from_payer: NDArray[np.float32],
    features: Rows,
) -> None:
    """Add to the `features` of some suspects. `from_payer` is zeros, before and after.

    Meanwhile it has, by list, the suspicion of the hop from the payer to that account, on that side
    of the payer.
    """
    entries, starts, totals = lists
    for row in range(start, stop):
        suspect = suspects[row]
        payment, payer = own[suspect], ends[0, suspect]
        for end in range(2):
            for side in (_OUT, _IN):
                listed, at = 2 * ends[end, suspect] + side, _OF_A_LIST * (2 * end + side)
                for place in range(starts[listed], starts[listed + 1]):
                    entry = entries[place]
                    far, suspicion = entry["far"], entry["suspicion"]
                    after = entry["time"] - payment["time"]
                    if far == ends[1 - end, suspect]:
                        if end == 0 and entry["suspect"] != payment["suspect"]:
                            features[row, _SAME_PAIR + 2 * side + (after > 0)] += suspicion
                        continue
                    decay = np.exp(-abs(after))
                    hop = suspicion * decay
                    near, unlike = hop * decay, abs(entry["log_amount"] - payment["log_amount"])
                    features[row, at + (_LATER if after > 0 else _EARLIER)] += suspicion
                    features[row, at + _NEAR] += near * decay * decay
                    if unlike < 1:
                        features[row, at + _ALIKE] += near * np.exp(np.float32(-10) * unlike)
                    features[row, at + _STRONGEST] = max(features[row, at + _STRONGEST], near)
                    features[row, at + _CONFIRMED] += entry["confirmed"]
                    features[row, at + _SQUARED] += suspicion * near
                    for onward in (_OUT, _IN):
                        others = totals[2 * far + onward] - suspicion * (onward != side)
                        features[row, at + _BEYOND + onward] += suspicion * max(others, 0)
                    if end == 0:
                        from_payer[2 * far + side] = max(from_payer[2 * far + side], hop)
                    else:
                        _add_paths(lists, from_payer, far, side, hop, features, row)
        for place in range(starts[2 * payer], starts[2 * payer + 2]):
            from_payer[2 * entries[place]["far"]] = from_payer[2 * entries[place]["far"] + 1] = 0


@inline
def _add_paths(
    lists: _Lists,
    from_payer: NDArray[np.float32],
    account: int,
    side: int,
    hop: float,
    features: Rows,
    row: int,
) -> None:
    """Add the paths to the payer that begin with a `hop`, on one `side` of the payee."""
    for first in (_OUT, _IN):
        features[row, _TWO_STEPS + 2 * side + first] += hop * from_payer[2 * account + first]
    if hop < _FOLLOWED:
        return
    for middle in (_OUT, _IN):
        listed, at = 2 * account + middle, _THREE_STEPS + 4 * side + 2 * middle
        by_out = by_in = np.float32(0)
        for place in range(lists.starts[listed], lists.starts[listed + 1]):
            entry = lists.entries[place]
            by_out += entry["suspicion"] * from_payer[2 * entry["far"] + _OUT]
            by_in += entry["suspicion"] * from_payer[2 * entry["far"] + _IN]
        features[row, at + _OUT] += hop * by_out
        features[row, at + _IN] += hop * by_in
