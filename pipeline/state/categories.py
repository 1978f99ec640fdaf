"""Categories by the hashing trick, so that one never seen in training needs no new weights."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from .keys import Keys, hash_ids

BUCKETS = 16
NO_BUCKET = -1


def category_keys(rows: pa.Table, width: int) -> Keys:
    """The keys [rows, width] of a table's `categories` column."""
    return hash_ids(pc.list_flatten(rows["categories"])).reshape(len(rows), width)


def buckets(rows: pa.Table, width: int) -> NDArray[np.int8]:
    """The hash bucket [rows, width] of each category, or `NO_BUCKET` where it is missing."""
    missing = np.asarray(pc.list_flatten(rows["categories"]).is_null()).reshape(len(rows), width)
    hashed = (category_keys(rows, width) % BUCKETS).astype(np.int8)
    return np.where(missing, np.int8(NO_BUCKET), hashed)
