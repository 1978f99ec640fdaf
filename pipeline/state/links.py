"""An edge's links, such as its device and its IP address, as 64-bit keys."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from .keys import Keys, combine, hash_id, hash_ids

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
    return link_keys_of(hash_ids(values).reshape(shape), missing, names)


def link_keys_of(hashes: Keys, missing: NDArray[np.bool_], names: Sequence[str]) -> Keys:
    """`link_keys`, from the hashes of the links' values."""
    keys = combine(hashes, np.array(list(map(hash_id, names)), np.uint64))
    return np.where(missing, NO_LINK, np.maximum(keys, NO_LINK + np.uint64(1)))
