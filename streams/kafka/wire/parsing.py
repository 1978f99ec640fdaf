"""Turns what a broker returned for one partition into a `Batch` of its committed messages."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
from aiokafka.errors import CorruptRecordException

from ...ingest.schema_registry import VALUE_HEADER, with_frame
from ...records import Batch, Envelope, ValueColumn
from . import layout
from .layout import (
    CODEC,
    CODECS,
    CONTROL,
    HEADERS,
    KEY,
    KEY_SIZE,
    LAYOUT,
    LENGTH_ENDS,
    LOG_APPEND_TIME,
    MAGIC,
    MAGIC_AT,
    OFFSET,
    TIMESTAMP,
    TRANSACTIONAL,
    VALUE,
    VALUE_SIZE,
    Bytes,
    Header,
    Integers,
    checksum,
)

_ABORT = b"\0\0"  # the type in a control record's key, after its version


def is_readable(fetched: bytes) -> bool:
    """Whether a fetch begins in the present format, and not in one from before Kafka 0.11."""
    return fetched[MAGIC_AT] == MAGIC


def read_fetch(
    topic: str, partition: int, fetched: bytes, start: int, aborted: Iterable[tuple[int, int]]
) -> tuple[Batch, int]:
    """Read a fetch as a `read_committed` consumer does.

    Args:
        fetched: Record batches, of which the last may be cut short.
        start: The offset that was asked for. The first batch may begin before it.
        aborted: The producer's id and the first offset of each aborted transaction in the fetch.

    Returns:
        The messages, and the offset to fetch next.

    Raises:
        CorruptRecordException: If a batch fails its checksum, or is malformed.
    """
    to_abort, aborting = sorted(aborted, key=lambda each: -each[1]), set()
    bodies, described, following = [], [], start
    for header, body in _batches(fetched):
        following = header.base_offset + header.last_offset_delta + 1
        while to_abort and to_abort[-1][1] < following:
            aborting.add(to_abort.pop()[0])
        if not header.records:  # the log cleaner keeps a producer's last batch, even if empty
            continue
        if header.attributes & CONTROL:
            if (_scan([body], [_describe(header, body)])[0].key or b"")[2:] == _ABORT:
                aborting.discard(header.producer_id)
        elif not (header.attributes & TRANSACTIONAL and header.producer_id in aborting):
            bodies.append(body := CODECS[header.attributes & CODEC].decompress(body))
            described.append(_describe(header, body))
    records = _scan(bodies, described)
    records = records[int(np.searchsorted(records.found[:, OFFSET], start)) :]
    offsets = records.found[:, OFFSET].tolist()
    return Batch(topic, partition, offsets, records.values(), records), following


def joined(batches: Iterable[Batch]) -> list[Batch]:
    """One batch for each partition, from the batches of consecutive fetches."""
    whole: dict[tuple[str, int], Batch] = {}
    for batch in batches:
        if earlier := whole.get(place := (batch.topic, batch.partition)):
            first, second = earlier.envelopes, batch.envelopes
            if isinstance(first, _Records) and isinstance(second, _Records):
                records = first + second
                values = records.values()
            else:
                records, values = [*first, *second], [*earlier.values, *batch.values]
            batch = Batch(*place, [*earlier.offsets, *batch.offsets], values, records)
        whole[place] = batch
    return list(whole.values())


@dataclass(frozen=True, slots=True)
class _Records(Sequence[Envelope]):
    """Scanned records. As a sequence it gives their envelopes, each made only when it is wanted."""

    data: Bytes
    found: Integers

    def __len__(self) -> int:
        return len(self.found)

    def __getitem__(self, at: Any) -> Any:
        if isinstance(at, slice):
            return _Records(self.data, self.found[at])
        row, headers = self.found[at].tolist(), list(self._headers(at))
        return Envelope(self._bytes(row[KEY], row[KEY_SIZE]), headers, row[TIMESTAMP])

    def __add__(self, later: "_Records") -> "_Records":
        found = np.concatenate([self.found, later.found])
        found[len(self) :, [KEY, VALUE, HEADERS]] += len(self.data)
        return _Records(np.concatenate([self.data, later.data]), found)

    def values(self) -> ValueColumn:
        sizes = self.found[:, VALUE_SIZE]
        starts = np.append(0, np.cumsum(sizes.clip(0)))
        layout.gather_values(self.data, self.found, gathered := np.empty(starts[-1], np.uint8))
        present = np.packbits(sizes >= 0, bitorder="little")
        buffers: Any = [pa.py_buffer(each.data) for each in (present, starts, gathered)]
        values = ValueColumn(pa.Array.from_buffers(pa.large_binary(), len(sizes), buffers))
        has_headers = self.data[self.found[:, HEADERS]].any()
        if has_headers and VALUE_HEADER.encode() in self.data.tobytes():
            return ValueColumn.of(
                [with_frame(value, self._headers(n)) for n, value in enumerate(values)]
            )
        return values

    def _headers(self, row: int) -> Iterator[tuple[str, bytes | None]]:
        count, position = layout.read_varint(self.data, self.found[row, HEADERS])
        while count > 0 and position < len(self.data):
            name, position = self._sized(position)
            value, position = self._sized(position)
            yield (name or b"").decode(errors="replace"), value
            count -= 1

    def _sized(self, at: int) -> tuple[bytes | None, int]:
        size, at = layout.read_varint(self.data, at)
        return self._bytes(at, size), at + max(size, 0)

    def _bytes(self, at: int, size: int) -> bytes | None:
        return None if size < 0 else self.data[at : at + size].tobytes()


def _batches(fetched: bytes) -> Iterator[tuple[Header, memoryview]]:
    rest = memoryview(fetched)
    while len(rest) >= LAYOUT.size:
        header = Header._make(LAYOUT.unpack_from(rest))
        if header.magic != MAGIC or (size := LENGTH_ENDS + header.length) > len(rest):
            return
        is_sound = size >= LAYOUT.size and header.attributes & CODEC < len(CODECS)
        if not is_sound or checksum(rest[:size]) != header.crc:
            raise CorruptRecordException(f"The batch at offset {header.base_offset} is damaged")
        yield header, rest[LAYOUT.size : size]
        rest = rest[size:]


def _describe(header: Header, body: Any) -> tuple[int, ...]:
    """A batch as `scan_records` takes it."""
    if not 0 < header.records <= len(body):
        raise CorruptRecordException(f"The batch at offset {header.base_offset} is malformed")
    own_times = not header.attributes & LOG_APPEND_TIME
    timestamp = header.base_timestamp if own_times else header.max_timestamp
    return len(body), header.records, header.base_offset, timestamp, own_times


def _scan(bodies: list[Any], described: list[tuple[int, ...]]) -> _Records:
    data = np.frombuffer(b"".join(bodies), np.uint8)
    batches = np.array(described, np.int64).reshape(-1, 5)
    found = np.empty((batches[:, 1].sum(), HEADERS + 1), np.int64)
    if not layout.scan_records(data, batches, found):
        raise CorruptRecordException(f"A batch at or after offset {batches[0, 2]} is malformed")
    return _Records(data, found)
