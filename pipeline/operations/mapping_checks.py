"""Checks for a field mapping that is wrong although every message decodes under it."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ...streams.records import columns
from ...streams.records.times import DAY
from ..config.config import Config

# Times in a unit a thousand times too small fall in the first weeks of 1970.
_IMPLAUSIBLE_BEFORE = 365 * DAY


def prefix_warnings(config: Config) -> Iterator[str]:
    in_file, in_topic = (
        (it.src_prefix, it.dst_prefix) for it in (config.edges.file, config.edges.message)
    )
    if config.topics.edges and config.edges.file.src and in_file != in_topic:
        yield (
            f"The prefixes under [edges.file], {in_file}, are not those under [edges.message], "
            f"{in_topic}. Unless the ids make up for that, accounts will not find their history."
        )


def mapping_warnings(edges: pa.Table, config: Config) -> Iterator[str]:
    """Warnings about the mapping, from a sample of the topic's decoded edges."""
    yield from prefix_warnings(config)
    if not (count := len(edges)):
        return
    message = config.edges.message
    settings = config.edges
    expects_amount = message.amount != "amount" or settings.file.amount
    if expects_amount and edges["amount"].null_count == count:
        yield f"None of {count} edges has {message.amount}. Check edges.message.amount."
    for column, names in (("numbers", settings.features), ("categories", settings.categories)):
        missing = np.asarray(pc.list_flatten(edges[column]).is_null()).reshape(count, len(names))
        for name in np.array(names)[missing.all(0)].tolist():
            path = message.features.get(name, f"features.{name}")
            yield f"None of {count} edges has {path}. Check edges.message.features."
    if (
        not config.axis.stepped
        and (np.abs(columns.array(edges, "time")) < _IMPLAUSIBLE_BEFORE).all()
    ):
        yield f"All of {count} edges are dated around 1970. Check edges.message.time_unit."
