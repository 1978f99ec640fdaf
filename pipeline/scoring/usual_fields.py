"""The optional fields that all of a model's training edges had, and so a request should have."""

import pyarrow as pa
import pyarrow.compute as pc

from ...streams.records.columns import FeatureNames
from ...streams.serde.decoding import DecodedEdge


def optional_fields(names: FeatureNames) -> list[str]:
    return ["amount", *names.numbers, *names.categories, *names.links]


def lacking_in_any(edges: pa.Table, names: FeatureNames) -> set[str]:
    """The `optional_fields` that some of these edges lack."""
    lacking = {"amount"} if edges["amount"].null_count else set()
    for column in ("numbers", "categories", "links"):
        own = getattr(names, column)
        missing = pc.list_flatten(edges[column]).is_null().to_numpy()
        by_name = zip(own, missing.reshape(len(edges), len(own)).T, strict=True)
        lacking |= {name for name, rows in by_name if rows.any()}
    return lacking


def optional_values(edge: DecodedEdge) -> tuple[object, ...]:
    """One edge's value of each of the `optional_fields`, or None."""
    return edge.amount, *edge.numbers, *edge.categories, *edge.links
