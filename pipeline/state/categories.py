"""Categories by the hashing trick, so that one never seen in training needs no new weights."""

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from ...models.core import kernel
from .keys import Keys, hash_ids

BUCKETS = 16
NO_BUCKET = -1

_EACH_BUCKET = np.arange(BUCKETS, dtype=np.int8)[:, None]


def category_keys(rows: pa.Table, width: int) -> Keys:
    """The keys [rows, width] of a table's `categories` column."""
    return hash_ids(pc.list_flatten(rows["categories"])).reshape(len(rows), width)


def buckets(rows: pa.Table, width: int) -> NDArray[np.int8]:
    """The hash bucket [rows, width] of each category, or `NO_BUCKET` where it is missing."""
    missing = np.asarray(pc.list_flatten(rows["categories"]).is_null()).reshape(len(rows), width)
    return buckets_of(category_keys(rows, width), missing)


@kernel
def buckets_of(keys: Keys, missing: NDArray[np.bool_]) -> NDArray[np.int8]:
    """`buckets`, from the categories' keys."""
    return np.where(missing, np.int8(NO_BUCKET), (keys % np.uint64(BUCKETS)).astype(np.int8))


def one_hot(hashed: NDArray[Any]) -> NDArray[np.bool_]:
    """[BUCKETS, rows]. Whether each row's category is in each bucket."""
    return hashed == _EACH_BUCKET
