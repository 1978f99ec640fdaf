"""Reads the records that the memory's kernel writes as columns."""

import numpy as np

from ...state.record_table import Records
from ..spec import Columns


def by_field(measures: Records) -> Columns:
    """A contiguous column for each field of records whose fields are all float32."""
    names = measures.dtype.names or ()
    matrix = np.ascontiguousarray(measures).view(np.float32).reshape(len(measures), len(names))
    return dict(zip(names, np.ascontiguousarray(matrix.T), strict=True))
