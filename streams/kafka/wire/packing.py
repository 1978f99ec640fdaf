"""Deals columns of keys and values out to partitions, and packs them into record batches."""

import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from ...records import Packing
from . import layout
from .layout import (
    CODEC,
    CODECS,
    LAYOUT,
    LENGTH_ENDS,
    MAGIC,
    RECORD_OVERHEAD,
    TRANSACTIONAL,
    Bytes,
    Header,
    Integers,
    checksum,
)

BATCH_BYTES = 512 << 10  # before compression, and well under a broker's default limit of 1 MiB
_SEQUENCES = 1 << 31


@dataclass(frozen=True, slots=True)
class Messages:
    """Messages for one topic. They all go to `partition`, or else are spread by their keys.

    Values and keys are bytes, in a list or in an Arrow array.
    """

    topic: str
    values: Sequence[bytes] | pa.Array
    keys: Sequence[bytes] | pa.Array | None = None
    partition: int | None = None


class PackedBatch:
    """A finished batch, with the methods that aiokafka's producer calls on its `BatchBuilder`.

    Attributes:
        size: Its bytes as it is sent.
        plain_size: The bytes of its records before compression.
        halves: Packs the same records as two batches.
    """

    def __init__(
        self,
        plain: bytes,
        records: int,
        attributes: int,
        halves: Callable[[], list["PackedBatch"]],
    ) -> None:
        now_ms = time.time_ns() // 10**6  # by its own time, retention would delete replayed history
        self._body = body = CODECS[attributes & CODEC].compress(plain)
        self.size, self.plain_size, self.halves = LAYOUT.size + len(body), len(plain), halves
        self._header = Header(
            base_offset=0,
            length=self.size - LENGTH_ENDS,
            leader_epoch=-1,
            magic=MAGIC,
            crc=0,
            attributes=attributes,
            last_offset_delta=records - 1,
            base_timestamp=now_ms,
            max_timestamp=now_ms,
            producer_id=-1,
            producer_epoch=-1,
            base_sequence=0,
            records=records,
        )

    def record_count(self) -> int:
        return self._header.records

    def closed(self) -> bool:
        return True

    def _set_producer_state(self, id: int, epoch: int, sequence: int) -> None:
        # After 2³¹ − 1 aiokafka goes on with negative numbers, and Kafka with 0.
        self._header = self._header._replace(
            producer_id=id, producer_epoch=epoch, base_sequence=sequence % _SEQUENCES
        )

    def build(self) -> bytearray:
        batch = bytearray(LAYOUT.pack(*self._header)) + self._body
        LAYOUT.pack_into(batch, 0, *self._header._replace(crc=checksum(memoryview(batch))))
        return batch

    _build = build


@dataclass(frozen=True, slots=True)
class _Records:
    """The bytes of some messages, from which batches are packed."""

    keys: Bytes
    key_starts: Integers
    values: Bytes
    value_starts: Integers
    sizes: Integers
    attributes: int

    def batch_of(self, rows: Integers) -> PackedBatch:
        data = np.empty(self.sizes[rows].sum(), np.uint8)
        size = layout.write_records(
            self.keys, self.key_starts, self.values, self.value_starts, rows, data
        )
        return PackedBatch(
            data[:size].tobytes(),
            len(rows),
            self.attributes,
            halves=lambda: list(map(self.batch_of, np.array_split(rows, 2))),
        )


def pack(
    messages: Messages,
    partitions: int,
    packing: Packing,
    *,
    transactional: bool,
    batch_bytes: int = BATCH_BYTES,
) -> Iterator[tuple[int, PackedBatch]]:
    """Yield batches, each with its partition. Within a partition the messages keep their order."""
    values, value_starts = _buffers(messages.values)
    sizes = np.diff(value_starts) + RECORD_OVERHEAD
    keys, key_starts = values[:0], value_starts[:0]
    chosen = np.full(len(sizes), messages.partition or 0)
    if messages.keys is not None:
        keys, key_starts = _buffers(messages.keys)
        sizes += np.diff(key_starts)
        if messages.partition is None:
            hash_keys = layout.murmur2 if packing.partitioner == "murmur2" else layout.crc32
            hash_keys(keys, key_starts, chosen)
            chosen %= partitions

    codec = [each.name for each in CODECS].index(packing.compression)
    attributes = codec | TRANSACTIONAL * transactional

    records = _Records(keys, key_starts, values, value_starts, sizes, attributes)
    order = np.argsort(chosen.astype(np.min_scalar_type(chosen.max(initial=0))), kind="stable")
    ends, chosen = np.append(0, np.cumsum(sizes[order])), chosen[order]
    start = 0
    while start < len(order):
        full = max(int(ends.searchsorted(ends[start] + batch_bytes, "right")) - 1, start + 1)
        stop = min(full, int(chosen.searchsorted(chosen[start], "right")))
        yield int(chosen[start]), records.batch_of(order[start:stop])
        start = stop


def _buffers(column: Any) -> tuple[Bytes, Integers]:
    """A column's bytes, and where each item starts and the last ends. Both are read-only."""
    kind = pa.large_binary()
    array = column.cast(kind) if isinstance(column, pa.Array) else pa.array(column, kind)
    _, starts, data = (memoryview(each or b"").toreadonly() for each in array.buffers())
    stop = array.offset + len(array) + 1
    return np.frombuffer(data, np.uint8), np.frombuffer(starts, np.int64, stop)[array.offset :]
