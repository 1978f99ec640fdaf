"""The records of `forget`.

erasures/pending/<id>/request.json     holds the ids, and is deleted once they are nowhere else
erasures/pending/<id>/shard-<n>.json   says that a shard is done
erasures/done/<id>.json                the lasting record, which holds no id
"""

from datetime import datetime

import msgspec

from ..archive import MetadataStore, Store
from ..config import FORMAT_VERSION

Counts = dict[str, int]  # the rows that were changed, by table


class ErasureRequest(msgspec.Struct, frozen=True):
    """An erasure that has begun. `pseudonyms` has what takes the place of each id."""

    id: str
    time: datetime
    pseudonyms: dict[str, str]
    v: int = FORMAT_VERSION


class Erasure(msgspec.Struct, frozen=True):
    """An erasure that is done. Its pseudonyms are sorted, so their order says nothing."""

    id: str
    began: datetime
    ended: datetime
    pseudonyms: list[str]
    rows: Counts
    v: int = FORMAT_VERSION


class _ShardDone(msgspec.Struct, frozen=True):
    """What was changed in one shard."""

    rows: Counts
    v: int = FORMAT_VERSION


class ErasureStore:
    """Reads and writes the records of erasures."""

    def __init__(self, store: Store) -> None:
        self._store, self._records = store, MetadataStore(store)

    def begin(self, request: ErasureRequest) -> None:
        """Store a request. Even its draft is in its own folder, since it holds the ids."""
        file = f"{self.folder(request)}/request.json"
        self._store.write_whole(file, msgspec.json.encode(request), f"{file}.draft")

    def pending(self) -> list[ErasureRequest]:
        """The requests that are under way, oldest first."""
        files = (f"erasures/pending/{id}/request.json" for id in self._ids("pending"))
        return [each for file in files if (each := self._records.read(file, ErasureRequest))]

    def folder(self, request: ErasureRequest) -> str:
        """A place for drafts, which goes when the request is done."""
        return f"erasures/pending/{request.id}"

    def shard_rows(self, request: ErasureRequest, shard: int) -> Counts | None:
        """What a request changed in a shard, or None if that shard is yet to be done."""
        done = self._records.read(f"{self.folder(request)}/shard-{shard}.json", _ShardDone)
        if done is None and request.id in self.done_ids():
            return {}
        return done and done.rows

    def finish_shard(self, request: ErasureRequest, shard: int, rows: Counts) -> None:
        self._records.write(f"{self.folder(request)}/shard-{shard}.json", _ShardDone(rows))

    def add(self, erasure: Erasure) -> None:
        """Store the lasting record. Then delete its request, and any that was never whole."""
        self._records.write(f"erasures/done/{erasure.id}.json", erasure)
        for id in self._ids("pending"):
            is_whole = self._store.exists(f"erasures/pending/{id}/request.json")
            if id == erasure.id or (id < erasure.id and not is_whole):
                self._store.delete_folder(f"erasures/pending/{id}")

    def done_ids(self) -> list[str]:
        return self._ids("done")

    def done(self) -> list[Erasure]:
        files = (f"erasures/done/{id}.json" for id in self.done_ids())
        return [each for file in files if (each := self._records.read(file, Erasure))]

    def pseudonyms(self) -> list[str]:
        """The pseudonyms of every erasure that is done."""
        return [name for each in self.done() for name in each.pseudonyms]

    def _ids(self, state: str) -> list[str]:
        return sorted(name.removesuffix(".json") for name in self._store.names(f"erasures/{state}"))
