"""Sends HTTP requests on a schedule, and finds the highest rate that a server answers quickly.

A client that waits for each answer before its next request sends fewer when the server stalls, and
so hides the stall. Here each request is timed from when it was due.
"""

import logging
import select
import socket
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from itertools import islice

import numpy as np
from httptools import HttpResponseParser

from ...streams.errors import BrokerError
from .harness import Workload

log = logging.getLogger(__name__)

_MOST_CONNECTIONS = 200
_SILENT_S = 30
_RATES = (250, 500, 750, 1_000, 1_250, 1_600, 2_000, 2_500, 3_200, 4_000, 5_000, 6_400)
_RATES += (8_000, 10_000, 12_500, 16_000)
_STEP_S, _HELD_S = 3, 20
_SLOW_MS, _QUICK_MS = 50, 10


@dataclass(frozen=True, slots=True)
class Delays:
    """The delays of requests that were sent at a steady rate. `failed` had no status 200."""

    per_s: float
    requests: int
    failed: int
    p50_ms: float
    p99_ms: float
    max_ms: float

    def are_within(self, p99_ms: float) -> bool:
        return not self.failed and self.p99_ms < p99_ms


class _Connection:
    """A kept-alive connection, with one request under way at most."""

    def __init__(self, port: int) -> None:
        self.port, self.due_s, self.answered = port, 0.0, False
        self.socket = socket.create_connection(("127.0.0.1", port))
        self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.parser = HttpResponseParser(self)  # type: ignore[arg-type]

    def fileno(self) -> int:
        return self.socket.fileno()

    def on_message_complete(self) -> None:
        self.answered = True


def post_on_schedule(requests: Sequence[tuple[int, bytes]], path: str, per_s: float) -> Delays:
    """POST each JSON body to its port on loopback, `per_s` of them a second."""
    head = f"POST {path} HTTP/1.1\r\nContent-Type: application/json\r\n".encode()
    head += b"Host: 127.0.0.1:%d\r\nContent-Length: %d\r\n\r\n"
    idle = defaultdict[int, list[_Connection]](list)
    busy: list[_Connection] = []
    delays_s, failed, sent, began_s = [], 0, 0, time.perf_counter()
    with ExitStack() as stack:
        while len(delays_s) < len(requests):
            due_s = began_s + sent / per_s
            can_send = sent < len(requests) and len(busy) < _MOST_CONNECTIONS
            if can_send and time.perf_counter() >= due_s:
                port, body = requests[sent]
                if not idle[port]:
                    idle[port].append(_Connection(port))
                    stack.enter_context(idle[port][-1].socket)
                busy.append(connection := idle[port].pop())
                connection.due_s, connection.answered = due_s, False
                connection.socket.sendall(head % (port, len(body)) + body)
                sent += 1
                continue
            wait_s = max(due_s - time.perf_counter(), 0) if can_send else _SILENT_S
            if not (readable := select.select(busy, [], [], wait_s)[0]) and not can_send:
                raise BrokerError(f"The benchmark's server has not answered for {_SILENT_S} s.")
            for connection in readable:
                if not (data := connection.socket.recv(1 << 16)):
                    raise BrokerError("The benchmark's server closed a connection.")
                connection.parser.feed_data(data)
                if connection.answered:
                    delays_s.append(time.perf_counter() - connection.due_s)
                    failed += connection.parser.get_status_code() != 200
                    busy.remove(connection)
                    idle[connection.port].append(connection)
    p50, p99, most = (1_000 * np.quantile(delays_s, [0.5, 0.99, 1])).tolist()
    return Delays(per_s, len(requests), failed, p50, p99, most)


@dataclass(frozen=True, slots=True)
class Capacity:
    """The highest rates that a server has held, with no failure. The rates tried are 25% apart.

    Attributes:
        highest_per_s: With p99 under 50 ms, for 3 s.
        quick_per_s: With p99 under 10 ms, for 20 s.
    """

    highest_per_s: int
    quick_per_s: int


@dataclass(frozen=True, slots=True)
class Load:
    """A source of requests, of which each is sent once, to the port that `route` gives it."""

    workload: Workload
    path: str
    bodies: Iterator[bytes]
    route: Callable[[bytes], int]

    def at(self, per_s: int, seconds: float) -> Delays:
        bodies = islice(self.bodies, self.workload.scaled(int(per_s * seconds), 50))
        delays = post_on_schedule([(self.route(each), each) for each in bodies], self.path, per_s)
        log.info("%s", delays)
        return delays

    def capacity(self) -> Capacity:
        """Raise the rate until answers are slow, and then lower it until they stay quick."""
        highest, quick, most = 0, [], self.workload.scaled(_RATES[-1], _RATES[1])
        for rate in (each for each in _RATES if each <= most):
            if not (tried := self.at(rate, _STEP_S)).are_within(_SLOW_MS):
                break
            highest = rate
            quick += [rate] * tried.are_within(_QUICK_MS)
        held = (rate for rate in reversed(quick) if self.at(rate, _HELD_S).are_within(_QUICK_MS))
        return Capacity(highest, next(held, 0))
