"""Ids as 64-bit keys, so that history needs no strings.

Among 100 million remembered ids, the chance that any two share a key is 1 in 3,700.
"""

from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from xxhash import xxh3_64_intdigest

from ...models.core import inline, kernel
from .numbering import number

Keys = NDArray[np.uint64]

_BYTES = pa.binary()


def hash_id(id: str) -> np.uint64:
    """The key of one id."""
    return np.uint64(xxh3_64_intdigest(id.encode()))


def hash_ids(ids: Any) -> Keys:
    """The keys of an Arrow column of strings. A null hashes as the empty string."""
    if not len(ids):
        return np.empty(0, np.uint64)
    values = (ids.fill_null("") if ids.null_count else ids).cast(_BYTES).to_pylist()
    return np.fromiter(map(xxh3_64_intdigest, values), np.uint64, len(values))


def combine(first: Keys, *others: NDArray[Any]) -> Keys:
    """One key for each tuple of 64-bit values. Their order matters."""
    key = _mixed(first)
    for other in others:
        key = _mixed(key ^ other.view(np.uint64))
    return key


@inline
def mix(x: Any) -> Any:
    """The finaliser of SplitMix64: a bijection in which every bit affects every other."""
    x = (x ^ (x >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    x = (x ^ (x >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return x ^ (x >> np.uint64(31))


@inline
def combine_two(first: Any, second: Any) -> Any:
    """`combine` of two single values, within a kernel."""
    return mix(mix(np.uint64(first)) ^ np.uint64(second))


def _mixed(values: Keys) -> Keys:
    keys = np.array(values, np.uint64, order="C")
    _mix_each(keys.reshape(-1))
    return keys


@kernel
def _mix_each(keys: Keys) -> None:
    for n in range(len(keys)):
        keys[n] = mix(keys[n])


def last_of_each(keys: NDArray[Any]) -> NDArray[np.int64]:
    """The position of each key's last occurrence."""
    return len(keys) - 1 - number(keys[::-1])[0]


@kernel
def number_words(numbers: NDArray[Any]) -> Keys:
    """The bits of each number as a float64. Adding 0 turns −0 into 0, so equal ones are alike."""
    return (numbers.astype(np.float64) + 0.0).view(np.uint64)
