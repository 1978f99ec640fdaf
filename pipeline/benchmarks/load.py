"""Sends HTTP requests on a schedule, and times each from when it was due.

A client that waits for each answer before its next request sends fewer when the server stalls,
and so hides the stall. Here a late request counts its wait too.
"""

import select
import socket
import time
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass

import numpy as np
from httptools import HttpResponseParser

from ...streams.errors import BrokerError

_MOST_CONNECTIONS = 200
_SILENT_S = 30


@dataclass(frozen=True, slots=True)
class Delays:
    """The delays of requests that were sent at a steady rate. `failed` had no status 200."""

    per_s: float
    requests: int
    failed: int
    p50_ms: float
    p99_ms: float
    max_ms: float


class _Connection:
    """A kept-alive connection, with one request under way at most."""

    def __init__(self, connected: socket.socket) -> None:
        connected.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.socket, self.due_s, self.answered = connected, 0.0, False
        self.parser = HttpResponseParser(self)  # type: ignore[arg-type]

    def fileno(self) -> int:
        return self.socket.fileno()

    def on_message_complete(self) -> None:
        self.answered = True


def post_on_schedule(port: int, path: str, bodies: Sequence[bytes], per_s: float) -> Delays:
    """POST each JSON body to a server on loopback, `per_s` of them a second."""
    head = f"POST {path} HTTP/1.1\r\nHost: 127.0.0.1:{port}\r\nContent-Type: application/json\r\n"
    idle: list[_Connection] = []
    busy: list[_Connection] = []
    delays_s, failed, sent, began_s = [], 0, 0, time.perf_counter()
    with ExitStack() as stack:
        while len(delays_s) < len(bodies):
            due_s = began_s + sent / per_s
            can_send = sent < len(bodies) and len(busy) < _MOST_CONNECTIONS
            if can_send and time.perf_counter() >= due_s:
                if not idle:
                    idle.append(
                        _Connection(
                            stack.enter_context(socket.create_connection(("127.0.0.1", port)))
                        )
                    )
                busy.append(connection := idle.pop())
                connection.due_s, connection.answered, body = due_s, False, bodies[sent]
                connection.socket.sendall(
                    b"%sContent-Length: %d\r\n\r\n%s" % (head.encode(), len(body), body)
                )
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
                    idle.append(connection)
    p50, p99, most = (1_000 * np.quantile(delays_s, [0.5, 0.99, 1])).tolist()
    return Delays(per_s, len(bodies), failed, p50, p99, most)
