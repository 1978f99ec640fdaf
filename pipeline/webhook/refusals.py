"""The record of the alerts that the receiver has refused, and that are yet to be sent again."""

from datetime import UTC, datetime

import msgspec

from ..archive.commit import FORMAT_VERSION
from ..archive.metadata_store import MetadataStore
from ..archive.store import Store
from .delivery import Event

_FOLDER = "webhook/refused"


class Refusal(msgspec.Struct, frozen=True):
    """An alert that the receiver kept finding fault with.

    Attributes:
        about: The event's `identity`, without an account's id, which `forget` would have to find.
        commit: The event's `commit`, if the record says.
    """

    id: str
    about: list[object]
    status: int
    time: datetime
    commit: tuple[int, int] | None = None
    v: int = FORMAT_VERSION


class Refusals:
    """The `Refusal`s in an archive, one JSON file each."""

    def __init__(self, store: Store) -> None:
        self._store, self._records = store, MetadataStore(store)

    def add(self, event: Event, status: int) -> None:
        about = [] if "node" in event.identity else list(event.identity)
        refusal = Refusal(event.id, about, status, datetime.now(UTC), event.commit)
        self._records.write(f"{_FOLDER}/{event.id}.json", refusal)

    def remove(self, id: str) -> None:
        self._store.delete(f"{_FOLDER}/{id}.json")

    def by_commit(self) -> dict[tuple[int, int] | None, set[str]]:
        """The events' ids, by the commit that holds them."""
        ids: dict[tuple[int, int] | None, set[str]] = {}
        for name in self._store.names(_FOLDER):
            if name.startswith("alert-") and (
                each := self._records.read(f"{_FOLDER}/{name}", Refusal)
            ):
                ids.setdefault(each.commit, set()).add(each.id)
        return ids
