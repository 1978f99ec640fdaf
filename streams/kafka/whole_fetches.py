"""Makes an aiokafka consumer return one `Batch` for each partition's fetch, and not its records.

It overrides aiokafka's internals, for those consumers alone whose `value_deserializer` is
`WHOLE_FETCHES`. The records are then parsed by a kernel, many times faster.
"""

from collections.abc import Iterator
from typing import Any

from aiokafka.consumer import fetcher

from ..serde.messages import Batch
from .wire.reading import is_readable, read_fetch

_parser_of = fetcher.MemoryRecords
_partition_records: Any = fetcher.PartitionRecords
_unpack_singly = _partition_records._unpack_records


def _unchanged(value: bytes) -> bytes:
    return value


WHOLE_FETCHES = _unchanged


class _Fetched:
    """aiokafka's parser of a fetch, which does not give its bytes back, together with those."""

    def __init__(self, data: bytes) -> None:
        self.data, self._parser = data, _parser_of(data)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._parser, name)


def _unpack(self: Any) -> Iterator[Any]:
    if self._value_deserializer is not WHOLE_FETCHES:
        yield from _unpack_singly(self)
        return
    topic, partition = self._tp
    if is_readable(data := self._records.data):
        start, aborted = self.next_fetch_offset, self._aborted_transactions
        batch, self.next_fetch_offset = read_fetch(topic, partition, data, start, aborted)
    else:
        records = list(_unpack_singly(self))
        offsets, values = [each.offset for each in records], [each.value for each in records]
        batch = Batch(topic, partition, offsets, values, records)
    if batch.values:
        yield batch


fetcher.MemoryRecords = _Fetched
_partition_records._unpack_records = _unpack
