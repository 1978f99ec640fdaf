"""An edge's links, such as its device and its IP address, as 64-bit keys."""

from collections.abc import Sequence
from functools import cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from ...models.core import kernel
from .keys import Keys, combine_two, hash_id, hash_ids

NO_LINK = np.uint64(0)


def link_keys(edges: pa.Table, names: Sequence[str]) -> Keys:
    """The keys [rows, len(names)] of a table's `links` column, with `NO_LINK` for a missing link.

    A key stands for a link's name and its value together. So device 7, IP 7 and account 7 have
    three different keys, and can share a hash table.
    """
    shape = len(edges), len(names)
    if not names:
        return np.empty(shape, np.uint64)
    values = pc.list_flatten(edges["links"])
    missing = np.asarray(values.is_null()).reshape(shape)
    return link_keys_of(hash_ids(values).reshape(shape), missing, name_keys(tuple(names)))


@cache
def name_keys(names: tuple[str, ...]) -> Keys:
    return np.array(list(map(hash_id, names)), np.uint64)


@kernel
def link_keys_of(hashes: Keys, missing: NDArray[np.bool_], names: Keys) -> Keys:
    """`link_keys`, from the hashes of the links' values, and the `name_keys` of their names."""
    keys = np.full(hashes.shape, NO_LINK)
    for row, n in np.ndindex(hashes.shape):
        if not missing[row, n]:
            keys[row, n] = max(combine_two(hashes[row, n], names[n]), NO_LINK + np.uint64(1))
    return keys
