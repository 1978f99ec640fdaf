"""Signs an event as Standard Webhooks says, and posts it until the receiver takes it."""

import hashlib
import logging
import threading
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

import httpx
import msgspec
import standardwebhooks

from ...streams.credentials import read_secret, tls_context
from ...streams.errors import ConfigError, without_secrets
from ..config.webhook import EventType, Webhook

log = logging.getLogger(__name__)

FIRST_PAUSE_S, _LONGEST_PAUSE_S = 0.5, 60
# These find fault with one event. Any other failure would meet the next event too.
_EVENT_REFUSED, _ATTEMPTS_IF_REFUSED = (400, 413, 422), 5
_SHORTEST_SECRET = 16


class Stopped(Exception):
    """The sender has been told to stop, and the event may not have been delivered."""


@dataclass(frozen=True, slots=True)
class Event:
    """Something that has happened. `identity` tells it from all others of its type and stream."""

    type: EventType
    stream: str
    identity: tuple[Any, ...]
    data: Any

    @property
    def id(self) -> str:
        """The same in every attempt, and after any restart."""
        digest = hashlib.sha256(msgspec.json.encode([self.stream, *self.identity])).hexdigest()
        return f"{self.type}-{digest[:32]}"

    def encode(self) -> bytes:
        body = {"v": 1, "id": self.id, "type": self.type, "stream": self.stream, "data": self.data}
        return msgspec.json.encode(body)


class Sender:
    """Posts events to one receiver. Threads may share it."""

    def __init__(self, settings: Webhook, stop: threading.Event) -> None:
        if not settings.url:
            raise ConfigError("Set webhook.url to the receiver's address.")
        secret = read_secret("webhook.secret", settings.secret, settings.secret_file)
        if len(secret) < _SHORTEST_SECRET:
            raise ConfigError(
                f"Events are signed with a secret of {_SHORTEST_SECRET} characters or more. Set "
                "webhook.secret_file or DEFTSTREAM_WEBHOOK__SECRET."
            )
        try:
            self._url = httpx.URL(settings.url)
            is_encoded = secret.startswith("whsec_")
            self._signer = standardwebhooks.Webhook(secret if is_encoded else secret.encode())
        except httpx.InvalidURL as error:
            raise ConfigError(f"webhook.url is not valid: {error}.") from None
        except ValueError:
            raise ConfigError("A secret that begins with whsec_ must go on in base64.") from None
        tls = tls_context("webhook", settings.ca_file)
        self._client = httpx.Client(verify=tls, timeout=settings.timeout)
        self._stop, self._is_failing = stop, False

    def deliver(self, event: Event) -> int | None:
        """Post an event until it is taken. Return the status with which it was refused, if it was.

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
            if refusals == _ATTEMPTS_IF_REFUSED:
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
            "webhook-signature": self._signer.sign(id, now, body.decode()),
        }
        with self._client.stream("POST", self._url, content=body, headers=headers) as response:
            if len(response.headers.get("content-length", "unknown")) <= 4:
                response.read()  # which keeps the connection. A long answer is not waited for.
            return response.status_code
