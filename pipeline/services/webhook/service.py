"""Finds the events that are yet to be sent, and runs a thread for each type of them.

So an alarm never waits behind a flood of alerts. The archive keeps how far each type has got.

No event is given up. A refused alert is put aside, and one more thread keeps sending those again.
Any other refused event keeps its place.
"""

import logging
import threading
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from contextlib import closing, suppress
from functools import partial
from itertools import count, repeat

import msgspec
import pyarrow as pa
import pyarrow.compute as pc

from ....streams.errors import StorageError
from ....streams.waiting import Interval, Outage
from ...archive import Archive, Commit, MetadataStore, Resolutions, Store, resolution_in
from ...config import FORMAT_VERSION, Config, EventType, Home
from ...engine import raised_in
from ...sources import encoder_for
from .decisions import decision_events
from .delivery import Event, EventPoster, Refusals, Stopped

log = logging.getLogger(__name__)

# `Feeds` finds the unsent events, and records how far each type has got in these archive files:
#
# webhook/alerts-<shard>.json, webhook/alarms.json, webhook/promotions.json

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

    def decisions(self) -> Iterator[Sequence[Event]]:
        return decision_events(self._archive, self._config)

    def resolutions(self) -> Iterator[Sequence[Event]]:
        for record in Resolutions(self._archive.store).unsent("webhook"):
            each = resolution_in(record)
            yield [Event("resolution", self._stream, (each.shard, each.id), msgspec.Raw(record))]

    def alarms(self) -> Iterator[Sequence[Event]]:
        file = "webhook/alarms.json"
        sent = (self._records.read(file, _AlarmsSent) or _AlarmsSent()).ids
        for alarm in self._records.alarms():
            event = Event("alarm", self._stream, (alarm.shard, alarm.window, alarm.signal), alarm)
            if event.id not in sent:
                yield [event]
                self._records.write(file, _AlarmsSent(sent := [*sent, event.id]))

    def promotions(self) -> Iterator[Sequence[Event]]:
        """The promotions to send. A rollback promotes the version that it goes back to."""
        if not self._home.has_registry(self._config):
            return
        from ...lifecycle.registry import Registry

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
    alerts = shard.rows(commit, "alerts")
    return alerts.filter(pc.greater_equal(raised_in(alerts), pa.scalar(commit.published_from)))


_POLL_EVERY_S: dict[EventType, float] = {"alert": 0.5, "alarm": 5, "promotion": 2}
_POLL_EVERY_S |= {"resolution": 0.5, "decision": 1}
# Refused events are sent again after pauses that grow by the first of these, up to the second.
RESEND_AFTER_S, _RESEND_WITHIN_S = 10, 600


class _KeepsItsPlace(Exception):
    """An event that is no alert has been refused, so its feed must not move on."""


class WebhookService:
    """Sends a stream's events, at least once each."""

    def __init__(self, home: Home, config: Config) -> None:
        self._delivered = Counter[str](dict.fromkeys(config.webhook.events, 0))
        self._refused: set[str] = set()  # the ids of the events that are yet to be taken
        self._settings, self._stop = config.webhook, threading.Event()
        self._sender, self._lock = EventPoster(config.webhook, self._stop), threading.Lock()
        self._refusals = Refusals(Store(home.archive_uri(config)))
        feeds = Feeds(home, config)
        every: dict[EventType, Feed] = {
            "alert": feeds.alerts,
            "alarm": feeds.alarms,
            "promotion": feeds.promotions,
            "resolution": feeds.resolutions,
            "decision": feeds.decisions,
        }
        self._feeds: dict[EventType, Feed] = {type: every[type] for type in config.webhook.events}
        self._refused_alerts: Feed = partial(feeds.refused_alerts, self._refusals)

    @property
    def totals(self) -> dict[str, int]:
        """The events that have been delivered, by type, and those "refused", which still wait."""
        return {**self._delivered, "refused": len(self._refused)}

    def skip_past(self) -> None:
        """Count all that has happened so far as sent."""
        for feed in self._feeds.values():
            deque(feed(), maxlen=0)

    def run(self, *, until_idle: bool = False) -> None:
        """Send events until Ctrl-C or `stop`.

        With `until_idle`, also return once every event that is left has been refused.
        """
        follow = partial(self._follow, until_idle=until_idle)
        with closing(self._sender), ThreadPoolExecutor(len(self._feeds) + 1, "feed") as threads:
            lanes = [
                threads.submit(follow, type, feed, self._deliver, repeat(_POLL_EVERY_S[type]))
                for type, feed in self._feeds.items()
            ]
            if "alert" in self._feeds:
                pauses_s = (min(n * RESEND_AFTER_S, _RESEND_WITHIN_S) for n in count(1))
                resend = (self._refused_alerts, self._deliver_again, pauses_s)
                lanes.append(threads.submit(follow, "refused alert", *resend))
            try:
                wait(lanes, return_when=FIRST_EXCEPTION)
            finally:
                self.stop()
        for lane in lanes:
            lane.result()

    def stop(self) -> None:
        self._stop.set()

    def _follow(
        self,
        name: str,
        feed: Feed,
        deliver: Callable[[Event], None],
        pauses_s: Iterable[float],
        *,
        until_idle: bool,
    ) -> None:
        outage = Outage(log, () if until_idle else StorageError, f"Each {name} waits to be sent.")
        with ThreadPoolExecutor(self._settings.connections, name) as posters, suppress(Stopped):
            for pause_s in pauses_s:
                try:
                    with outage:
                        for events in feed():
                            deque(posters.map(deliver, events), maxlen=0)
                except _KeepsItsPlace:
                    pause_s = RESEND_AFTER_S
                if until_idle or self._stop.wait(pause_s):
                    return

    def _deliver(self, event: Event) -> None:
        status = self._sender.deliver(event, again=event.id in self._refused)
        if status and event.id not in self._refused:
            log.error(
                "The receiver refuses %s with HTTP %d. It is kept, and will be sent again. If "
                "every event is refused, check that the receiver has the same secret.",
                event.id,
                status,
            )
        self._count(event, status)
        if status and event.type != "alert":
            raise _KeepsItsPlace
        if status:
            self._refusals.add(event, status)

    def _deliver_again(self, alert: Event) -> None:
        self._count(alert, status := self._sender.deliver(alert, again=True))
        if status:
            self._refusals.add(alert, status)
        else:
            self._refusals.remove(alert.id)

    def _count(self, event: Event, refusal: int | None) -> None:
        with self._lock:
            if refusal:
                self._refused.add(event.id)
            else:
                self._refused.discard(event.id)
                self._delivered[event.type] += 1
