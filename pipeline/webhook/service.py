"""Runs a thread for each type of event, so that an alarm never waits behind a flood of alerts.

No event is given up. A refused alert is put aside, and one more thread keeps sending those again.
A refused alarm or promotion keeps its place, since their order matters.
"""

import logging
import threading
from collections import Counter, deque
from collections.abc import Callable, Iterable
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from contextlib import closing, suppress
from functools import partial
from itertools import count, repeat

from ...streams.errors import StorageError
from ...streams.waiting import Outage
from ..archive.store import Store
from ..config.config import Config
from ..config.home import Home
from ..config.webhook import EventType
from .delivery import Event, Sender, Stopped
from .feeds import Feed, Feeds
from .refusals import Refusals

log = logging.getLogger(__name__)

_POLL_EVERY_S: dict[EventType, float] = {"alert": 0.5, "alarm": 5, "promotion": 2}
# Refused events are sent again after pauses that grow by the first of these, up to the second.
RESEND_AFTER_S, _RESEND_WITHIN_S = 10, 600


class _KeepsItsPlace(Exception):
    """An alarm or a promotion has been refused, so its feed must not move on."""


class WebhookService:
    """Sends a stream's events, at least once each."""

    def __init__(self, home: Home, config: Config) -> None:
        self._delivered = Counter[str](dict.fromkeys(config.webhook.events, 0))
        self._refused: set[str] = set()  # the ids of the events that are yet to be taken
        self._settings, self._stop = config.webhook, threading.Event()
        self._sender, self._lock = Sender(config.webhook, self._stop), threading.Lock()
        self._refusals = Refusals(Store(home.archive_uri(config)))
        feeds = Feeds(home, config)
        every: dict[EventType, Feed] = {
            "alert": feeds.alerts,
            "alarm": feeds.alarms,
            "promotion": feeds.promotions,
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
        """Send until Ctrl-C or `stop` or, `until_idle`, until all that is left has been refused."""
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
