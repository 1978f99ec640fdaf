"""Analysts' answers on the payments that `serve` has held, and the outboxes that pass them on.

console/resolutions/<key>.json      the record, in the very bytes that are sent
console/unsent/<place>/<key>        there until that place has taken it
"""

import hashlib
import uuid
from collections.abc import Container, Iterator
from contextlib import AbstractContextManager
from typing import Literal, get_args

import msgspec

from ...streams.records import Resolution
from .claims import claimed
from .store import Store

Place = Literal["topic", "history", "webhook"]

_FOLDER, _UNSENT = "console/resolutions", "console/unsent"
resolution_in = msgspec.json.Decoder(Resolution).decode


def key_of(shard: int, id: str) -> str:
    """A payment's name among the files, whatever characters its id has."""
    return f"{shard}-{hashlib.sha256(id.encode()).hexdigest()[:32]}"


class Resolutions:
    """Reads and writes those files. A payment has one resolution at most."""

    def __init__(self, store: Store) -> None:
        self._store = store

    def find(self, shard: int, id: str) -> bytes | None:
        return self._read(key_of(shard, id))

    def claimed(self, shard: int, id: str) -> AbstractContextManager[bool]:
        """Whether this caller alone may resolve a payment, for as long as the block runs."""
        return claimed(self._store, key_of(shard, id))

    def add(self, resolution: Resolution) -> None:
        """Store a resolution. The outboxes come first, so that no crash can leave it unsent."""
        key = key_of(resolution.shard, resolution.id)
        for place in get_args(Place):
            self._write(f"{_UNSENT}/{place}/{key}", b"")
        self._write(f"{_FOLDER}/{key}.json", msgspec.json.encode(resolution))

    def each(self, exclude: Container[str] = ()) -> dict[str, Resolution]:
        """The resolutions by their keys, but for some."""
        keys = (name.removesuffix(".json") for name in self._store.names(_FOLDER))
        found = ((key, self._read(key)) for key in keys if key not in exclude)
        return {key: resolution_in(record) for key, record in found if record}

    def unsent(self, place: Place) -> Iterator[bytes]:
        """The records that a place has yet to take. Asking for the next marks one as taken."""
        for key in self._store.names(f"{_UNSENT}/{place}"):
            if record := self._read(key):
                yield record
                self._store.delete(f"{_UNSENT}/{place}/{key}")

    def _read(self, key: str) -> bytes | None:
        return self._store.read_whole(f"{_FOLDER}/{key}.json")

    def _write(self, file: str, data: bytes) -> None:
        self._store.write_whole(file, data, f"console/{uuid.uuid4().hex}.draft")
