"""The layout of a record batch: its header, its codecs, and Numba's loops over its records."""

import struct
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple, TypeVar

import numba
import numpy as np
from aiokafka import codec
from crc32c import crc32c
from numpy.typing import NDArray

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


_F = TypeVar("_F", bound=Callable[..., Any])
Bytes, Integers = NDArray[np.uint8], NDArray[np.int64]

# The columns that `scan_records` fills. The size of a missing key or value is −1.
OFFSET, TIMESTAMP, KEY, KEY_SIZE, VALUE, VALUE_SIZE, HEADERS = range(7)
# The most that a record takes besides its key and its value.
RECORD_OVERHEAD = 24

_OPTIONS: dict[str, Any] = {"nogil": True, "_nrt": False}
_CRC32_TABLE = np.arange(256, dtype=np.uint32)
for _ in range(8):
    _CRC32_TABLE = np.where(_CRC32_TABLE & 1, _CRC32_TABLE >> 1 ^ 0xEDB88320, _CRC32_TABLE >> 1)


def _kernel(function: _F) -> _F:
    """Compile a function that allocates nothing. No index is checked for it."""
    compiled: Any = numba.njit(**_OPTIONS)(function)
    with suppress(RuntimeError):  # no folder is writable, so each process compiles for itself
        compiled.enable_caching()
    return compiled


@_kernel
def read_varint(data: Bytes, at: int) -> tuple[int, int]:
    """A zigzag varint, and the position after it. That is past the end if the data is cut short."""
    number = 0
    for shift in range(0, 64, 7):
        if not 0 <= at < len(data):
            break
        byte, at = np.int64(data[at]), at + 1
        number |= (byte & 0x7F) << shift
        if byte < 0x80:
            return int((number >> 1 & 0x7FFF_FFFF_FFFF_FFFF) ^ -(number & 1)), at
    return 0, len(data) + 1


@_kernel
def _write_varint(data: Bytes, at: int, number: int) -> int:
    rest = number << 1 ^ number >> 63
    while rest >= 0x80:
        data[at], at, rest = rest & 0x7F | 0x80, at + 1, rest >> 7
    data[at] = rest
    return at + 1


@_kernel
def _varint_size(number: int) -> int:
    size, rest = 1, number << 1 ^ number >> 63
    while rest >= 0x80:
        size, rest = size + 1, rest >> 7
    return size


@_kernel
def _copy(source: Bytes, start: int, size: int, target: Bytes, at: int) -> int:
    part, into = source[start : start + size], target[at : at + size]
    for n in range(size):
        into[n] = part[n]
    return at + size


@_kernel
def scan_records(data: Bytes, batches: Integers, found: Integers) -> bool:
    """Find the parts of each record, and return whether all of them lie within their batches.

    Args:
        data: The records of some batches, uncompressed and one after another.
        batches: For each: its size, its number of records, its base offset, its base timestamp,
            and 1 if the records' own timestamps count or else 0.
        found: Gets a row for each record.
    """
    row, end = 0, 0
    for size, count, base_offset, base_timestamp, own_times in batches:
        at, end = end, end + size
        for _ in range(count):
            length, at = read_varint(data, at)
            if not 0 < length <= end - at:
                return False
            stop = at + length
            delay, at = read_varint(data, at + 1)  # past the attributes, which are unused
            position, at = read_varint(data, at)
            found[row, OFFSET] = base_offset + position
            found[row, TIMESTAMP] = base_timestamp + delay * own_times
            for column in (KEY, VALUE):
                length, at = read_varint(data, at)
                if not -1 <= length < stop - at:
                    return False
                found[row, column], found[row, column + 1] = at, length
                at += max(length, 0)
            found[row, HEADERS], row, at = at, row + 1, stop
    return True


@_kernel
def gather_values(data: Bytes, found: Integers, values: Bytes) -> None:
    """Copy the records' values to `values`, one after another."""
    at = 0
    for row in range(len(found)):
        at = _copy(data, found[row, VALUE], max(found[row, VALUE_SIZE], 0), values, at)


@_kernel
def write_records(
    keys: Bytes,
    key_starts: Integers,
    values: Bytes,
    value_starts: Integers,
    rows: Integers,
    data: Bytes,
) -> int:
    """Write some rows as the records of one batch, and return their size.

    With no `key_starts`, the records have no keys.
    """
    at = 0
    for position in range(len(rows)):
        row = int(rows[position])
        key_size = key_starts[row + 1] - key_starts[row] if len(key_starts) else -1
        value_size = value_starts[row + 1] - value_starts[row]
        sizes = _varint_size(position) + _varint_size(key_size) + _varint_size(value_size)
        at = _write_varint(data, at, 3 + sizes + max(key_size, 0) + value_size)
        data[at] = data[at + 1] = 0  # no attributes, and the batch's own timestamp
        at = _write_varint(data, _write_varint(data, at + 2, position), key_size)
        if key_size > 0:
            at = _copy(keys, key_starts[row], key_size, data, at)
        at = _copy(values, value_starts[row], value_size, data, _write_varint(data, at, value_size))
        data[at], at = 0, at + 1  # no headers
    return at


@_kernel
def crc32(keys: Bytes, starts: Integers, hashes: Integers) -> None:
    """Hash each key as librdkafka does by default."""
    for row in range(len(hashes)):
        state = 0xFFFF_FFFF
        for byte in keys[starts[row] : starts[row + 1]]:
            state = np.int64(_CRC32_TABLE[(state ^ np.int64(byte)) & 0xFF]) ^ state >> 8
        hashes[row] = state ^ 0xFFFF_FFFF


@_kernel
def murmur2(keys: Bytes, starts: Integers, hashes: Integers) -> None:
    """Hash each key as Java's clients do, which drop the sign bit."""
    factor, word_bits = 0x5BD1E995, 0xFFFF_FFFF
    for row in range(len(hashes)):
        start, stop = starts[row], starts[row + 1]
        state = 0x9747B28C ^ (stop - start)
        for at in range(start, stop, 4):
            word = 0
            for n in range(min(4, stop - at)):
                word |= np.int64(keys[at + n]) << 8 * n
            if at + 4 <= stop:
                word = word * factor & word_bits
                state = (state * factor ^ (word ^ word >> 24) * factor) & word_bits
            else:
                state = (state ^ word) * factor & word_bits
        state = (state ^ state >> 13) * factor & word_bits
        hashes[row] = (state ^ state >> 15) & 0x7FFF_FFFF
