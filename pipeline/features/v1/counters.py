"""Reads history's decayed counters as columns."""

from collections.abc import Sequence

from ...state.record_table import Records
from ..spec import Columns


def at_half_life(name: str, half_life: float) -> str:
    """The name of a decayed column, such as `out_count.7w` for a half-life of 7 windows."""
    return f"{name}.{half_life:g}w"


def counters(records: Records, names: Sequence[str], half_life: int = -1) -> Columns:
    """The records' counters at the half-life with that position: by default, the longest."""
    return dict(zip(names, records["sums"][:, half_life].T, strict=True))
