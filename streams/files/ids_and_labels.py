"""Parses a file's columns of ids, of links and of labels."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..errors import SourceError
from ..records.limits import MAX_ID_LENGTH
from ..records.links import canonical_links
from .table_reader import Cells, matches, normalised

_ILLICIT = r"\+?1(?:[.,]0*)?|t|true|y|yes|ja|oui|s[ií]|wahr|vrai|fraud(?:ulent)?|illicit|chargeback"
_LICIT = (
    r"0(?:[.,]0*)?|f|false|n|no|nein|non|falsch|faux|"
    r"(?:no[nt]?[-_ ]?)fraud|licit|legit(?:imate)?|genuine|normal|valid|ok"
)
_UNKNOWN = r"[-?]|na|none|null|unknown|unlabell?ed|pending"


def read_ids(cells: Cells, prefix: str = "") -> Any:
    """Validate a column of ids, which stay text, and put `prefix` before each."""
    cells.require_all("Fill it in, or remove the row if it is not a record.")
    return _checked_ids(cells, prefix)


def read_links(cells: Cells) -> pa.Array:
    """Validate a column of links, which are ids that may be missing."""
    return canonical_links(_checked_ids(cells, ""))


def _checked_ids(cells: Cells, prefix: str) -> Any:
    cells.require(
        ~matches(cells.text, r"\d[.,]\d+[eE]\+\d\d"),
        "is an id that a spreadsheet has rounded. Export the column as text.",
    )
    ids = pc.utf8_replace_slice(cells.text, 0, 0, prefix)
    cells.require(
        pc.utf8_length(ids).fill_null(0).to_numpy() <= MAX_ID_LENGTH,
        f"is longer than the {MAX_ID_LENGTH} characters that an id may have.",
    )
    return ids


def read_labels(cells: Cells, illicit_values: Sequence[str] = ()) -> pa.Array:
    """Parse a column of labels: 1 for illicit, 0 for licit, and null for unknown.

    With `illicit_values`, those mean illicit, and any other known value means licit.
    """
    text = pc.utf8_lower(normalised(cells.text))
    unknown = ~cells.present | matches(text, _UNKNOWN)
    if illicit_values:
        wanted = pa.array([value.strip().lower() for value in illicit_values])
        illicit = np.asarray(pc.is_in(text, wanted))
    else:
        illicit = matches(text, _ILLICIT)
        cells.require(
            illicit | unknown | matches(text, _LICIT),
            "is not a label such as 1 or 0, yes or no. List the values that mean illicit in "
            "labels.file.illicit (init --illicit).",
        )
    return pa.array(illicit.astype(np.int8), mask=unknown & ~illicit)


def are_both_labels(cells: Cells) -> bool:
    """Whether every cell parses as a label, and both classes occur."""
    try:
        return len(read_labels(cells).drop_null().unique()) == 2
    except SourceError:
        return False
