"""The `[serve]` section of the config file."""

from dataclasses import dataclass, field


@dataclass(frozen=True, slots=True)
class Serve:
    """Where `serve` listens, who may call it, and what it does with the edges that it decides."""

    host: str = "127.0.0.1"
    """The address that it listens on. Any but loopback needs a token."""
    port: int = 8720
    """Its port, or 0 for a free one."""
    token_file: str = ""
    """A file that holds the token that callers give as a bearer token: 16 characters or more."""
    token: str = field(default="", repr=False)
    """Refused in this file. Use token_file, or DEFTSTREAM_SERVE__TOKEN."""
    durable: bool = True
    """Whether an answer waits for the disk. If not, a power cut loses the last second's."""
    remember: int = 1_000_000
    """For so many of the latest decisions, a retry gets the first answer."""
    max_waiting: int = 256
    """With so many requests waiting, another gets a 503 at once."""
    stale_after: str = "5s"
    """Answers say `stale` once the input topics have not been read to their ends for so long."""
    ready_without_kafka: bool = False
    """Whether /readyz passes if Kafka is away at the start, so that it has never caught up."""
    rules_only: bool = False
    """Whether the rules alone decide. Otherwise, once there is a champion, a model must too."""

    def __post_init__(self) -> None:
        if not 0 <= self.port < 1 << 16:
            raise ValueError("port must be between 0 and 65535")
        if self.remember < 1 or self.max_waiting < 1:
            raise ValueError("remember and max_waiting must be at least 1")
