"""Finds the events that are yet to be sent, and keeps in the archive how far each kind has got.

webhook/alerts-<shard>.json, webhook/alarms.json, webhook/promotions.json
"""

import logging
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence

import msgspec
import pyarrow as pa
import pyarrow.compute as pc

from ...streams.waiting import Interval
from ..archive.archive import Archive
from ..archive.commit import FORMAT_VERSION, Commit
from ..archive.metadata_store import MetadataStore
from ..config.config import Config
from ..config.home import Home
from ..runtime.codecs import encoder_for
from .delivery import Event
from .refusals import Refusals

log = logging.getLogger(__name__)

# Yields what is new, in batches. It saves its place after a batch only when it is asked for the
# next, so that a batch that has not been delivered comes again.
Feed = Callable[[], Iterator[Sequence[Event]]]

_ALERTS_AT_ONCE = 200
_LIST_EVERY_S = 60


class _AlertsSent(msgspec.Struct, frozen=True):
    """The commit whose alerts are next, and how many of them have been sent."""

    sequence: int = 0
    rows: int = 0
    v: int = FORMAT_VERSION


class _AlarmsSent(msgspec.Struct, frozen=True):
    """The ids of the alarms' events that have been sent."""

    ids: list[str] = []
    v: int = FORMAT_VERSION


class _PromotionsSent(msgspec.Struct, frozen=True):
    """The registry's lineage of champions as of the last event, and the count of events."""

    lineage: list[str] = []
    count: int = 0
    v: int = FORMAT_VERSION


class Feeds:
    """The `Feed` of each type of event."""

    def __init__(self, home: Home, config: Config) -> None:
        self._home, self._config, self._stream = home, config, config.stream.name
        self._archive = Archive(home.archive_uri(config), config.axis)
        self._records, self._registry = MetadataStore(self._archive.store), None
        self._encoder = encoder_for(config)
        self._listings = defaultdict[int, Interval](lambda: Interval(_LIST_EVERY_S, at_once=True))

    def alerts(self) -> Iterator[Sequence[Event]]:
        for shard in self._archive.shards():
            yield from self._alerts_of(shard)

    def refused_alerts(self, refusals: Refusals) -> Iterator[Sequence[Event]]:
        """The alerts that were refused, read anew so that no copy outlasts an erasure."""
        for place, ids in refusals.by_commit().items():
            for shard, commit in self._commits_at(place):
                events = self._events(commit, _published_alerts(shard, commit))
                found = [each for each in events if each.id in ids]
                ids -= {each.id for each in found}
                yield found
            for id in ids:
                log.error("%s was refused, and has since been erased or has expired", id)
                refusals.remove(id)

    def alarms(self) -> Iterator[Sequence[Event]]:
        file = "webhook/alarms.json"
        sent = (self._records.read(file, _AlarmsSent) or _AlarmsSent()).ids
        for alarm in self._records.alarms():
            event = Event("alarm", self._stream, (alarm.shard, alarm.window, alarm.signal), alarm)
            if event.id not in sent:
                yield [event]
                self._records.write(file, _AlarmsSent(sent := [*sent, event.id]))

    def promotions(self) -> Iterator[Sequence[Event]]:
        """A rollback is the promotion of the version that it goes back to."""
        if not self._home.has_registry(self._config):
            return
        from ..registry.registry import Registry

        self._registry = self._registry or Registry(self._home, self._config)
        file, lineage = "webhook/promotions.json", self._registry.lineage()
        sent = self._records.read(file, _PromotionsSent) or _PromotionsSent()
        known = len(sent.lineage)
        for length in range(
            known + 1 if lineage[:known] == sent.lineage else len(lineage), len(lineage) + 1
        ):
            previous, champion = ["", *sent.lineage][-1], ["", *lineage[:length]][-1]
            if champion not in (previous, ""):
                data = {"version": champion, "replaced": previous or None}
                yield [Event("promotion", self._stream, (sent.count, champion), data)]
            self._records.write(file, sent := _PromotionsSent(lineage[:length], sent.count + 1))

    def _alerts_of(self, shard: Archive) -> Iterator[Sequence[Event]]:
        file = f"webhook/alerts-{shard.shard}.json"
        saved = self._records.read(file, _AlertsSent) or _AlertsSent()
        place = self._retained(shard, saved)
        while commit := shard.commit(place.sequence):
            alerts = _published_alerts(shard, commit)
            for first in range(place.rows, len(alerts), _ALERTS_AT_ONCE):
                rows = alerts.slice(first, _ALERTS_AT_ONCE)
                yield self._events(commit, rows)
                self._records.write(file, _AlertsSent(place.sequence, first + len(rows)))
            place = _AlertsSent(place.sequence + 1)
        if place != saved:
            self._records.write(file, place)

    def _commits_at(self, place: tuple[int, int] | None) -> Iterator[tuple[Archive, Commit]]:
        """The commit with a shard and a sequence number, if it is retained. For None, all."""
        if place is None:
            for shard in self._archive.shards():
                if last := shard.last():
                    yield from ((shard, commit) for commit in shard.commits(last))
        elif commit := (shard := self._archive.for_shard(place[0])).commit(place[1]):
            yield shard, commit

    def _events(self, commit: Commit, alerts: pa.Table) -> list[Event]:
        identities = alerts.select(["shard", "kind", "id", "window"]).to_pylist()
        records, place = self._encoder.alerts(alerts).to_pylist(), (commit.shard, commit.sequence)
        return [
            Event("alert", self._stream, tuple(identity.values()), msgspec.Raw(record), place)
            for identity, record in zip(identities, records, strict=True)
        ]

    def _retained(self, shard: Archive, place: _AlertsSent) -> _AlertsSent:
        """The place itself, unless retention has overtaken it. Listing the commits takes time."""
        if not self._listings[shard.shard].is_due():
            return place
        if not ((last := shard.last()) and last.start > place.sequence):
            return place
        if place.sequence:
            log.error(
                "storage.retention has removed alerts of shard %d before they were sent",
                shard.shard,
            )
        return _AlertsSent(last.start)


def _published_alerts(shard: Archive, commit: Commit) -> pa.Table:
    return shard.rows(commit, "alerts").filter(pc.field("window") >= commit.published_from)
