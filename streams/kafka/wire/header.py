"""The header of a record batch, and the codecs that it can name."""

import struct
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

from aiokafka import codec
from crc32c import crc32c

MAGIC = 2
LAYOUT = struct.Struct(">qiibIhiqqqhii")
LENGTH_ENDS = 12  # a batch's `length` counts the bytes after this position
MAGIC_AT = 16
_CHECKED_FROM = 21

# The bits of `attributes`.
CODEC, LOG_APPEND_TIME, TRANSACTIONAL, CONTROL = 0x07, 0x08, 0x10, 0x20


class Header(NamedTuple):
    """What comes before a batch's records. Timestamps are in milliseconds since the epoch."""

    base_offset: int
    length: int
    leader_epoch: int
    magic: int
    crc: int
    attributes: int
    last_offset_delta: int
    base_timestamp: int
    max_timestamp: int
    producer_id: int
    producer_epoch: int
    base_sequence: int
    records: int


class Codec(NamedTuple):
    """A compression of a batch's records."""

    name: str
    compress: Callable[[bytes], bytes]
    decompress: Callable[[Any], Any]


# In the order of their numbers. The levels are the fastest, since a worker is short of CPU first.
CODECS = (
    Codec("none", bytes, memoryview),
    Codec("gzip", partial(codec.gzip_encode, compresslevel=1), codec.gzip_decode),
    Codec("snappy", codec.snappy_encode, codec.snappy_decode),
    Codec("lz4", partial(codec.lz4_encode, level=1), codec.lz4_decode),
    Codec("zstd", partial(codec.zstd_encode, level=1), codec.zstd_decode),
)


def checksum(batch: memoryview) -> int:
    """The `crc` that a whole batch should have."""
    return crc32c(batch[_CHECKED_FROM:])
