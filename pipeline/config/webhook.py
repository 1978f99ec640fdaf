"""The `[webhook]` section of the config file. A field's docstring becomes its comment there."""

from dataclasses import dataclass, field
from typing import Literal

EventType = Literal["alert", "alarm", "promotion"]


@dataclass(frozen=True, slots=True)
class Webhook:
    """Where `deftstream webhook` posts events, and how it signs them."""

    url: str = ""
    """The receiver's address."""
    events: tuple[EventType, ...] = ("alert", "alarm", "promotion")
    """What it is sent: each "alert", each drift "alarm", and each "promotion" of a model."""
    secret_file: str = ""
    """A file that holds the secret with which events are signed: 16 characters or more."""
    secret: str = field(default="", repr=False)
    """Refused in this file. Use secret_file, or DEFTSTREAM_WEBHOOK__SECRET."""
    ca_file: str = ""
    """The PEM certificates that TLS trusts. Empty: the system's."""
    timeout: float = 15
    """The seconds for which the receiver may be silent, before an event is sent again."""
    connections: int = 8
    """How many alerts may be under way at once. With 1, they come in order."""

    def __post_init__(self) -> None:
        if self.url and not self.url.startswith(("http://", "https://")):
            raise ValueError("url must begin with http:// or https://")
        if not (0 < self.timeout <= 3_600 and 1 <= self.connections <= 100):
            raise ValueError("timeout must be up to 3,600 seconds, and connections from 1 to 100")
