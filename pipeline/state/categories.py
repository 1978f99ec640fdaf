"""Categories by the hashing trick, so that one never seen in training needs no new weights."""

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from ...models.core import kernel
from .keys import Keys, combine_two, hash_ids

BUCKETS = 16
NO_BUCKET = -1
NO_CATEGORY = np.uint64(0)

_EACH_BUCKET = np.arange(BUCKETS, dtype=np.int8)[:, None]


def category_keys(rows: pa.Table, width: int) -> Keys:
    """The keys [rows, width] of a table's `categories` column."""
    return hash_ids(pc.list_flatten(rows["categories"])).reshape(len(rows), width)


def buckets(rows: pa.Table, width: int) -> NDArray[np.int8]:
    """The hash bucket [rows, width] of each category, or `NO_BUCKET` where it is missing."""
    return buckets_of(category_keys(rows, width), _missing(rows, width))


def value_keys(rows: pa.Table, width: int) -> Keys:
    """A key [rows, width] for each category's column and value together, or `NO_CATEGORY`."""
    return value_keys_of(category_keys(rows, width), _missing(rows, width))


def _missing(rows: pa.Table, width: int) -> NDArray[np.bool_]:
    return np.asarray(pc.list_flatten(rows["categories"]).is_null()).reshape(len(rows), width)


@kernel
def value_keys_of(keys: Keys, missing: NDArray[np.bool_]) -> Keys:
    """`value_keys`, from the categories' keys."""
    found = np.full(keys.shape, NO_CATEGORY)
    for row, n in np.ndindex(keys.shape):
        if not missing[row, n]:
            found[row, n] = combine_two(keys[row, n], n + 1)
    return found


@kernel
def buckets_of(keys: Keys, missing: NDArray[np.bool_]) -> NDArray[np.int8]:
    """`buckets`, from the categories' keys."""
    return np.where(missing, np.int8(NO_BUCKET), (keys % np.uint64(BUCKETS)).astype(np.int8))


def one_hot(hashed: NDArray[Any]) -> NDArray[np.bool_]:
    """[BUCKETS, rows]. Whether each row's category is in each bucket."""
    return hashed == _EACH_BUCKET
