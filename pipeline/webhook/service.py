"""Runs a thread for each type of event, so that an alarm never waits behind a flood of alerts."""

import logging
import threading
from collections import Counter, deque
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from contextlib import closing, suppress
from datetime import UTC, datetime

import msgspec

from ...streams.errors import StorageError
from ..archive.commit import FORMAT_VERSION
from ..archive.metadata_store import MetadataStore
from ..archive.store import Store
from ..config.config import Config
from ..config.home import Home
from ..config.webhook import EventType
from .delivery import Event, Sender, Stopped
from .feeds import Feed, Feeds

log = logging.getLogger(__name__)

_POLL_EVERY_S: dict[EventType, float] = {"alert": 0.5, "alarm": 5, "promotion": 2}


class Refusal(msgspec.Struct, frozen=True):
    """The record, in webhook/refused/, of an event that the receiver kept finding fault with.

    Attributes:
        about: The event's `identity`, without an account's id, which `forget` would have to find.
    """

    id: str
    about: list[object]
    status: int
    time: datetime
    v: int = FORMAT_VERSION


class WebhookService:
    """Sends a stream's events, at least once each.

    Attributes:
        totals: The events that have been delivered, by type, and those "refused".
    """

    def __init__(self, home: Home, config: Config) -> None:
        self.totals = Counter(dict.fromkeys([*config.webhook.events, "refused"], 0))
        self._settings, self._stop = config.webhook, threading.Event()
        self._sender, self._lock = Sender(config.webhook, self._stop), threading.Lock()
        self._records = MetadataStore(Store(home.archive_uri(config)))
        feeds = Feeds(home, config)
        every: dict[EventType, Feed] = {
            "alert": feeds.alerts,
            "alarm": feeds.alarms,
            "promotion": feeds.promotions,
        }
        self._feeds: dict[EventType, Feed] = {type: every[type] for type in config.webhook.events}

    def skip_past(self) -> None:
        """Count all that has happened so far as sent."""
        for feed in self._feeds.values():
            deque(feed(), maxlen=0)

    def run(self, *, until_idle: bool = False) -> None:
        """Send until Ctrl-C or `stop` or, `until_idle`, until nothing is left to send."""
        with closing(self._sender), ThreadPoolExecutor(len(_POLL_EVERY_S), "feed") as threads:
            lanes = [threads.submit(self._follow, type, until_idle) for type in self._feeds]
            try:
                wait(lanes, return_when=FIRST_EXCEPTION)
            finally:
                self.stop()
        for lane in lanes:
            lane.result()

    def stop(self) -> None:
        self._stop.set()

    def _follow(self, type: EventType, until_idle: bool) -> None:
        has_warned = False
        with ThreadPoolExecutor(self._settings.connections, type) as posters, suppress(Stopped):
            while not self._stop.is_set():
                try:
                    for events in self._feeds[type]():
                        deque(posters.map(self._deliver, events), maxlen=0)
                    has_warned = False
                except StorageError as error:
                    if until_idle:
                        raise
                    if not has_warned:
                        log.warning("Each %s waits to be sent. %s", type, error)
                    has_warned = True
                if until_idle:
                    return
                self._stop.wait(_POLL_EVERY_S[type])

    def _deliver(self, event: Event) -> None:
        if status := self._sender.deliver(event):
            about = [] if "node" in event.identity else list(event.identity)
            refusal = Refusal(event.id, about, status, datetime.now(UTC))
            self._records.write(f"webhook/refused/{event.id}.json", refusal)
            log.error(
                "The receiver keeps refusing %s with HTTP %d. Going on without it", event.id, status
            )
        with self._lock:
            self.totals["refused" if status else event.type] += 1
