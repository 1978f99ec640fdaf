"""An append-only log on disk, in which a record and its flush cost one system call."""

import os
import struct
import zlib
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

_FRAME = struct.Struct("<II")  # a record's length and its CRC-32


class AppendLog:
    """One file of records. It is for one thread at a time, and raises `OSError`.

    Args:
        durable: Whether a record is on the disk when `append` returns. If not, it outlasts the
            process, but maybe not the machine.
    """

    def __init__(self, path: Path, *, durable: bool) -> None:
        self._path = path
        self._file = os.open(path, os.O_RDWR | os.O_CREAT | (os.O_DSYNC if durable else 0), 0o600)
        self._end = sum(_FRAME.size + len(each) for each in self.records())
        folder = os.open(path.parent, os.O_RDONLY)
        try:
            os.fsync(folder)  # or a power cut could undo the making of the file
        finally:
            os.close(folder)

    def records(self) -> Iterator[bytes]:
        """The records, up to any that is incomplete. Some from before a `rewind` may follow."""
        data, start = self._path.read_bytes(), 0
        while start + _FRAME.size < len(data):
            length, checksum = _FRAME.unpack_from(data, start)
            start += _FRAME.size + length
            if not length or zlib.crc32(record := data[start - length : start]) != checksum:
                return
            yield record

    def append(self, record: bytes) -> None:
        """Add a record, whole or not at all."""
        frame, written = _FRAME.pack(len(record), zlib.crc32(record)) + record, 0
        try:
            while written < len(frame):
                written += os.pwrite(self._file, frame[written:], self._end + written)
        except OSError:
            with suppress(OSError):
                os.ftruncate(self._file, self._end)
            raise
        self._end += written

    def rewind(self) -> None:
        """Write over the records from now on. A file that need not grow is flushed sooner."""
        self._end = 0

    def clear(self) -> None:
        os.ftruncate(self._file, 0)
        self.rewind()

    def close(self) -> None:
        os.close(self._file)
        self._file = -1  # a late write must fail, and not reach the number's next owner
