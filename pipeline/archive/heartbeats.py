"""What each running process reports of itself, as heartbeats/<role>/<name>.json in the archive.

`status` and the console read them, from any machine. Commits could not tell how a worker is doing,
since one that keeps up may make one only each minute.
"""

import socket
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from threading import Event
from typing import Any, Generic, NamedTuple, TypeVar

import msgspec

from ...streams.errors import StorageError
from ...streams.waiting import in_background
from ..config import FORMAT_VERSION
from .metadata_store import MetadataStore
from .store import Store

_State = TypeVar("_State")

_REPEAT_EVERY_S = 15  # for a state that has not changed
_LAST_WRITE_S = 2  # a store that hangs must not hold up a shutdown


class Heartbeat(msgspec.Struct, Generic[_State], frozen=True):
    """A process's state at a time, in seconds since the epoch by its own clock.

    Attributes:
        alive_for_s: The silence after which the process is taken to be gone. 0 once it has stopped.
    """

    host: str
    at_s: float
    state: _State
    alive_for_s: float = 0
    v: int = FORMAT_VERSION

    @property
    def alive(self) -> bool:
        return max(time.time() - self.at_s, 0) < self.alive_for_s


@dataclass(frozen=True, slots=True)
class HeartbeatKind(Generic[_State]):
    """A kind of process that sends heartbeats.

    Attributes:
        every_s: How often its state is looked at. A change is written at once.
        keeps_last: Whether a process that stops leaves its last heartbeat in the archive.
    """

    folder: str
    state: type[_State]
    every_s: float
    alive_for_s: float
    keeps_last: bool = True

    def last(self, store: Store) -> list[Heartbeat[_State]]:
        """The last heartbeat of each process, running or not."""
        kind: Any = Heartbeat[self.state]
        files = (f"{self.folder}/{name}" for name in sorted(store.names(self.folder)))
        return [each for file in files if (each := MetadataStore(store).read(file, kind))]

    def running(self, store: Store) -> list[Heartbeat[_State]]:
        return [each for each in self.last(store) if each.alive]

    @contextmanager
    def beating(self, store: Store, states: Callable[[], Mapping[str, _State]]) -> Iterator[None]:
        """Write the `states`, each under its name, from a thread: a long job must not stop them."""
        written: dict[str, Heartbeat[_State]] = {}

        def beat(alive_for_s: float) -> None:
            for name, state in states().items():
                file, last, now_s = f"{self.folder}/{name}.json", written.get(name), time.time()
                is_fresh = last and last.state == state and now_s - last.at_s < _REPEAT_EVERY_S
                with suppress(StorageError):  # which the process's own work reports, if it lasts
                    if not (alive_for_s or self.keeps_last):
                        store.delete(file)
                    elif not (alive_for_s and is_fresh):
                        heartbeat = Heartbeat(socket.gethostname(), now_s, state, alive_for_s)
                        MetadataStore(store).write(file, heartbeat)
                        written[name] = heartbeat

        def run(stop: Event) -> None:
            while not stop.wait(self.every_s):
                beat(self.alive_for_s)
            beat(0)

        beat(self.alive_for_s)
        with in_background("heartbeats", run, join_s=_LAST_WRITE_S):
            yield


class Sample(NamedTuple):
    """A shard's traffic at one moment.

    Attributes:
        at_s: The worker's clock, in seconds since the epoch.
        rate: The records a second that it has read from the edge topic since the sample before.
        lag: The records there that it has yet to read. None if Kafka has not answered since then.
    """

    at_s: float
    rate: float
    lag: int | None


class ShardState(msgspec.Struct, frozen=True):
    """How a shard is doing in the worker that has it.

    Attributes:
        champion: The version that scores, if any does.
        challenger: The version that scores in shadow, if any does.
        samples: The last minutes' traffic, oldest first. There is at least one.
    """

    champion: str | None
    challenger: str | None
    samples: list[Sample]


class ServerState(msgspec.Struct, frozen=True):
    """How a `serve` process is doing.

    Attributes:
        model: The version that it decides with, if any.
        why_not_ready: What its /readyz says if that fails.
        warnings: What it holds on to, because the newer one is of no use.
    """

    model: str | None
    why_not_ready: str | None
    warnings: list[str]


SHARDS = HeartbeatKind("heartbeats/worker", ShardState, every_s=3, alive_for_s=20)
SERVERS = HeartbeatKind(
    "heartbeats/serve", ServerState, every_s=0.5, alive_for_s=60, keeps_last=False
)
# The trainer's state is the error that keeps it from working, or "".
TRAINERS = HeartbeatKind("heartbeats/trainer", str, every_s=0.5, alive_for_s=60)
