"""Trees that summarise the numbers which are dated before, or after, any time within a block.

A tree covers one block of time, and each level halves its parent's span. A node holds the numbers
of one time, and a *summary* of each half below it. A new time goes down to the first free node. So
nothing is ever rebalanced or shifted: numbers may come in any order, and adding one or reading a
range visits one node on each level. Nodes are rows of a hash table, and a child's key follows from
its parent's.

A summary is three floats, of which a node stores the first `width`. The first is the sum or the
maximum, or NaN in a summary of nothing. The second is what rounding has cut from that sum, and the
third is a count. A range is never found by subtracting, so a huge number leaves no trace once it is
outside it.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from ....models.core import inline
from ....streams.windowing import NEVER
from ..keys import combine_two, mix
from ..storage import SEEN, Handle, Pointer, edit, find

# A node's words. From `OWN` on, it has three summaries: its own, and its two halves'.
TIME, OWN = 2, 3
MOST_LEVELS = 64

Summary = tuple[float, float, float]
NOTHING = (math.nan, 0.0, 0.0)


class Trees(NamedTuple):
    """The shape of one aggregate's trees.

    Attributes:
        span: The ticks in a block. Block `b` starts at `b·span`.
        width: The floats in a stored summary.
        takes_max: Whether numbers are summarised by their maximum, and not by their sum.
    """

    span: int
    width: int
    takes_max: bool


@inline
def root_of(trees: Trees, owner: Any, time: int) -> Any:
    """The key of the tree that an `owner` has for the block of a time."""
    return combine_two(owner, time // trees.span)


@inline
def insert(
    trees: Trees, table: Handle, owner: Any, time: int, added: Summary, seen: int
) -> tuple[Summary, int, float]:
    """Add to the numbers of a time. Only a new tree takes `seen`: all its nodes expire together.

    Returns:
        The summary of the block up to that time, without what was added; the tree's `seen`; and
        the sum or the maximum that the time itself had.
    """
    earlier = NOTHING
    key, start, size = root_of(trees, owner, time), time - time % trees.span, trees.span
    while True:
        node = edit(table, key)
        if node[TIME] == NEVER:
            node[SEEN], node[TIME] = seen, time
        seen = node[SEEN]
        half, key, start, size = _descend(key, start, size, time)
        earlier = merged(trees, earlier, _beside(trees, node, time, half, False))
        part = 0 if node[TIME] == time else 1 + half
        if part == 0 and not math.isnan(_read(trees, node, 1 + half)[0]):
            earlier = merged(trees, earlier, _gather(trees, table, key, start, size, time, False))
        before = _read(trees, node, part)
        _write(trees, node, part, merged(trees, before, added))
        if part == 0:
            return earlier, seen, before[0]


@inline
def replace_own(trees: Trees, table: Handle, owner: Any, time: int, summary: Summary) -> None:
    """Replace the summary of a time that has a node, and mend those of the nodes above it."""
    depth = MOST_LEVELS
    while depth >= 0:
        key, start, size = root_of(trees, owner, time), time - time % trees.span, trees.span
        for level in range(depth + 1):
            exists, node = find(table, key)
            if not exists:
                return
            half, child, start, size = _descend(key, start, size, time)
            if node[TIME] == time or level == depth:
                node = edit(table, key)
                _write(trees, node, 0 if node[TIME] == time else 1 + half, summary)
                halves = merged(trees, _read(trees, node, 1), _read(trees, node, 2))
                summary, depth = merged(trees, _read(trees, node, 0), halves), level - 1
                break
            key = child


@inline
def gather(trees: Trees, table: Handle, owner: Any, time: int, after: bool) -> Summary:
    """The summary of a time's block up to that time, or `after` it."""
    root = root_of(trees, owner, time)
    return _gather(trees, table, root, time - time % trees.span, trees.span, time, after)


@inline
def merged(trees: Trees, first: Summary, second: Summary) -> Summary:
    """The summary of the numbers of two."""
    if math.isnan(first[0]) or math.isnan(second[0]):
        return second if math.isnan(first[0]) else first
    total = first[0] + second[0]
    taken = total - first[0]  # Knuth's two-sum gives the rounding error exactly
    error = (first[0] - (total - taken)) + (second[0] - taken)
    if trees.takes_max:
        return max(first[0], second[0]), 0.0, 0.0
    return total, first[1] + second[1] + error, first[2] + second[2]


@inline
def _gather(
    trees: Trees, table: Handle, key: Any, start: int, size: int, time: int, after: bool
) -> Summary:
    summary = NOTHING
    while True:
        exists, node = find(table, key)
        if not exists:
            return summary
        half, key, start, size = _descend(key, start, size, time)
        summary = merged(trees, summary, _beside(trees, node, time, half, after))
        if math.isnan(_read(trees, node, 1 + half)[0]):
            return summary


@inline
def _descend(key: Any, start: int, size: int, time: int) -> tuple[int, Any, int, int]:
    """Which half of a node's span holds a time, and that child's key, start and size."""
    first = size // 2
    half = int(time >= start + first)
    return half, mix(key ^ np.uint64(1 + half)), start + half * first, first + half * (size % 2)


@inline
def _beside(trees: Trees, node: Pointer, time: int, half: int, after: bool) -> Summary:
    """What a node holds up to a time, or `after` it, apart from the `half` that the time is in."""
    own = _read(trees, node, 0) if (node[TIME] > time) == after else NOTHING
    return merged(trees, own, _read(trees, node, 2 - half)) if half != after else own


@inline
def _read(trees: Trees, node: Pointer, part: int) -> Summary:
    """A node's own summary, or with `part` 1 or 2 that of a half."""
    word = OWN + part * trees.width
    return (
        as_float(node[word]),
        as_float(node[word + 1]) if trees.width > 1 else 0.0,
        as_float(node[word + 2]) if trees.width > 2 else 0.0,
    )


@inline
def _write(trees: Trees, node: Pointer, part: int, summary: Summary) -> None:
    for n in range(3):
        if n < trees.width:
            node[OWN + part * trees.width + n] = np.float64(summary[n]).view(np.int64)


@inline
def as_float(word: Any) -> Any:
    """The float whose bits a word has."""
    return np.int64(word).view(np.float64)
