"""Ids as 64-bit keys, so that history needs no strings.

Among 100 million remembered ids, the chance that any two share a key is 1 in 3,700.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from xxhash import xxh3_64_intdigest

from .numbering import number

Keys = NDArray[np.uint64]


def hash_id(id: str) -> np.uint64:
    """The key of one id."""
    return np.uint64(xxh3_64_intdigest(id.encode()))


def hash_ids(ids: Any) -> Keys:
    """The keys of an Arrow column of strings. A null hashes as the empty string."""
    values = ids.fill_null("").cast("binary").to_pylist()
    return np.fromiter(map(xxh3_64_intdigest, values), np.uint64, len(values))


def combine(first: Keys, *others: NDArray[Any]) -> Keys:
    """One key for each tuple of 64-bit values. Their order matters."""
    key = _mix(first)
    for other in others:
        key = _mix(key ^ other.view(np.uint64))
    return key


def _mix(x: Keys) -> Keys:
    """The finaliser of SplitMix64: a bijection in which every bit affects every other."""
    x = (x ^ (x >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    x = (x ^ (x >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return x ^ (x >> np.uint64(31))


def last_of_each(keys: NDArray[Any]) -> NDArray[np.int64]:
    """The position of each key's last occurrence."""
    return len(keys) - 1 - number(keys[::-1])[0]
