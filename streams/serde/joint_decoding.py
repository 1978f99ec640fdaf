"""Decodes the batches of several partitions as one.

A call of the decoder costs as much as a thousand messages do, and a steady flow comes as a few
hundred messages from each partition.
"""

from collections.abc import Sequence
from itertools import accumulate

import msgspec
import numpy as np
import pyarrow as pa

from ..records import columns
from ..records.columns import Input
from .decoding import Decoded, Decoder
from .messages import Batch, ValueColumn

_MOST_MESSAGES = 20_000


def decode_jointly(
    decoder: Decoder, kind: Input, batches: Sequence[Batch], latest: float
) -> list[Decoded]:
    """What `decoder.decode` gives for each of some batches of one topic."""
    bounds = [0, *accumulate(len(batch.offsets) for batch in batches)]
    if len(batches) < 2 or bounds[-1] > _MOST_MESSAGES or decoder.forms[kind].envelope_keys:
        return [decoder.decode(kind, batch, latest) for batch in batches]
    values = pa.concat_arrays([ValueColumn.of(batch.values).array for batch in batches])
    # In the joint batch a message's position stands for its offset, and 0 for its partition.
    joint = Batch(batches[0].topic, 0, range(bounds[-1]), ValueColumn(values))
    decoded = decoder.decode(kind, joint, latest)
    return [_part_of(decoded, batch, start) for batch, start in zip(batches, bounds, strict=False)]


def _part_of(joint: Decoded, batch: Batch, start: int) -> Decoded:
    """The results for one batch, whose messages were those from `start` on."""
    own = range(start, start + len(batch.offsets))
    first, stop = np.searchsorted(columns.array(joint.rows, "offset"), [own.start, own.stop])
    rows = joint.rows.slice(first, stop - first)
    origins = {
        "partition": columns.array(rows, "partition") + batch.partition,
        "offset": np.array(batch.offsets, np.int64)[columns.array(rows, "offset") - start],
    }
    for name, values in origins.items():
        field = rows.field(name)
        rows = rows.set_column(rows.column_names.index(name), field, pa.array(values, field.type))
    watermarks = [
        each._replace(offset=batch.offsets[each.offset - start])
        for each in joint.watermarks
        if each.offset in own
    ]
    rejected = [
        msgspec.structs.replace(
            each, partition=batch.partition, offset=batch.offsets[each.offset - start]
        )
        for each in joint.rejected
        if each.offset in own
    ]
    return Decoded(rows, watermarks, rejected)
