"""Signs an event as Standard Webhooks says, posts it, and records the alerts that were refused."""

import hashlib
import logging
import threading
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

import httpx
import msgspec
import standardwebhooks
from standardwebhooks.webhooks import EmptyWebhookSecretError

from ....streams.credentials import read_secret, tls_context
from ....streams.errors import ConfigError, without_secrets
from ...archive import MetadataStore, Store
from ...config import FORMAT_VERSION, EventType, Webhook

log = logging.getLogger(__name__)

FIRST_PAUSE_S, _LONGEST_PAUSE_S = 0.5, 60
# These may find fault with one event. Any other failure would meet the next event too.
_EVENT_REFUSED, _ATTEMPTS_IF_REFUSED = (400, 409, 413, 415, 422), 5
_SHORTEST_SECRET = 16


class Stopped(Exception):
    """The sender has been told to stop, and the event may not have been delivered."""


@dataclass(frozen=True, slots=True)
class Event:
    """Something that has happened.

    Attributes:
        identity: Tells it from all others of its type and stream.
        commit: The shard and the sequence number of the commit that holds it, if it is an alert.
    """

    type: EventType
    stream: str
    identity: tuple[Any, ...]
    data: Any
    commit: tuple[int, int] | None = None

    @property
    def id(self) -> str:
        """The event's id, which is the same in every attempt and after any restart."""
        digest = hashlib.sha256(msgspec.json.encode([self.stream, *self.identity])).hexdigest()
        return f"{self.type}-{digest[:32]}"

    def encode(self) -> bytes:
        body = {"v": 1, "id": self.id, "type": self.type, "stream": self.stream, "data": self.data}
        return msgspec.json.encode(body)


class EventPoster:
    """Posts events to one receiver. Threads may share it."""

    def __init__(self, settings: Webhook, stop: threading.Event) -> None:
        if not settings.url:
            raise ConfigError("Set webhook.url to the receiver's address.")
        self._signers = _signers(
            read_secret("webhook.secret", settings.secret, settings.secret_file)
        )
        try:
            self._url = httpx.URL(settings.url)
        except httpx.InvalidURL as error:
            raise ConfigError(f"webhook.url is not valid: {error}.") from None
        tls = tls_context("webhook", settings.ca_file)
        self._client = httpx.Client(verify=tls, timeout=settings.timeout)
        self._stop, self._is_failing = stop, False

    def deliver(self, event: Event, *, again: bool = False) -> int | None:
        """Post an event until it is taken. Return the status with which it was refused, if it was.

        Args:
            again: Whether it has been refused before, so that one more refusal is enough.

        Raises:
            Stopped: If the sender is told to stop first.
        """
        body, pause_s, refusals = event.encode(), FIRST_PAUSE_S, 0
        while not self._stop.is_set():
            try:
                status = self._post(event.id, body)
                cause = f"HTTP {status}"
            except httpx.HTTPError as error:
                status, cause = 0, without_secrets(f"{type(error).__name__}: {error}")
            if 200 <= status < 300:
                if self._is_failing:
                    log.info("The receiver takes events again")
                self._is_failing = False
                return None
            refusals += status in _EVENT_REFUSED
            if refusals == (1 if again else _ATTEMPTS_IF_REFUSED):
                return status
            if not self._is_failing:
                # Only the host is named, since a receiver's path is often a secret.
                log.warning("%s has not taken an event (%s). Trying on.", self._url.host, cause)
            self._is_failing = True
            self._stop.wait(pause_s)
            pause_s = min(2 * pause_s, _LONGEST_PAUSE_S)
        raise Stopped

    def close(self) -> None:
        self._client.close()

    def _post(self, id: str, body: bytes) -> int:
        now = datetime.now(UTC)
        headers = {
            "content-type": "application/json",
            "webhook-id": id,
            "webhook-timestamp": str(int(now.timestamp())),
            "webhook-signature": " ".join(
                each.sign(id, now, body.decode()) for each in self._signers
            ),
        }
        with self._client.stream("POST", self._url, content=body, headers=headers) as response:
            if len(response.headers.get("content-length", "unknown")) <= 4:
                response.read()  # which keeps the connection. A long answer is not waited for.
            return response.status_code


def _signers(secret: str) -> list[standardwebhooks.Webhook]:
    """A signer for each key that a receiver may take the secret for. Any one signature will do.

    The Standard Webhooks libraries decode a secret from base64, with or without its prefix. One
    that has no prefix may also be meant as its own bytes.
    """
    if len(secret) < _SHORTEST_SECRET:
        raise ConfigError(
            f"Events are signed with a secret of {_SHORTEST_SECRET} characters or more. Set "
            "webhook.secret_file or DEFTSTREAM_WEBHOOK__SECRET."
        )
    signers = []
    with suppress(ValueError, EmptyWebhookSecretError):
        signers.append(standardwebhooks.Webhook(secret))
    if not secret.startswith("whsec_"):
        signers.append(standardwebhooks.Webhook(secret.encode()))
    if not signers:
        raise ConfigError("A secret that begins with whsec_ must go on in base64.")
    return signers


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
