"""Clients that are slow, idle or too many, against a real server on loopback."""

import json
import socket
import threading
import time
from contextlib import ExitStack, closing, suppress
from http.client import HTTPConnection, HTTPResponse

import pytest
from starlette.applications import Starlette
from starlette.responses import PlainTextResponse
from starlette.routing import Route

from deftstream.pipeline.services.operations import http, http_server
from tests import probes
from tests.chaos.workers import wait_for

GET = b"GET / HTTP/1.1\r\nHost: x\r\n"
POST = b"POST / HTTP/1.1\r\nHost: x\r\n"
UNFINISHED = [b"", GET, POST + b"Content-Length: 999\r\n\r\n", GET + b"\r\n" + GET]


class Site:
    def __init__(self, stack):
        async def echo(request):
            body = b""
            with suppress(Exception):
                body = await request.body()
            return PlainTextResponse(body or b"." * int(request.query_params.get("size", 1)))

        self.drops, self._stack = [], stack
        self.open = http.Connections(20, self.drops.append)
        listener = stack.enter_context(socket.create_server(("127.0.0.1", 0)))
        self._address = listener.getsockname()
        self.address = "{}:{}".format(*self._address)
        app = Starlette(routes=[Route("/", echo, methods=["GET", "POST"])])
        server = http_server(app, self.open)
        (thread := threading.Thread(target=server.run, args=([listener],))).start()
        stack.callback(thread.join)
        stack.callback(setattr, server, "should_exit", True)

    def send(self, data):
        client = self._stack.enter_context(socket.create_connection(self._address, 30))
        client.sendall(data)
        return client


@pytest.fixture
def site():
    with ExitStack() as stack:
        yield Site(stack)


def response_on(client):
    (response := HTTPResponse(client)).begin()
    return response.status, response.read()


def test_a_request_that_never_ends_is_cut_off_however_it_trickles(site, monkeypatch):
    monkeypatch.setattr(http, "REQUEST_S", 1)
    idle = site.send(GET + b"\r\n")
    assert response_on(idle)[0] == 200
    for data in [*UNFINISHED, b"GET /?size=30000000 HTTP/1.1\r\n\r\n" * 2]:  # the last never reads
        site.send(data)
    trickling = [site.send(GET + b"X: "), site.send(UNFINISHED[2])]

    def trickle():
        for client in trickling:
            with suppress(OSError):
                client.send(b"x")
        return len(site.drops) == 7

    wait_for(trickle, "the time-outs", 30)
    assert (set(site.drops), len(site.open)) == ({"slow"}, 1)
    idle.sendall(GET + b"\r\n")
    assert response_on(idle)[0] == 200


@pytest.mark.parametrize("data", [*UNFINISHED, GET + b"\r\n"])
def test_a_crowd_keeps_out_neither_a_newcomer_nor_a_connection_in_use(site, data):
    with closing(HTTPConnection(site.address, timeout=30)) as pooled:
        for _ in range(12):
            pooled.request("POST", "/", b"pooled")
            assert pooled.getresponse().read() == b"pooled"
            for _ in range(5):
                site.send(data)
            assert probes.get(site.address, "/")[0] == 200
            assert len(site.open) <= 20
    assert site.drops.count("crowded") >= 40


@pytest.mark.parametrize(
    "head",
    [
        GET + b"X: %s\r\n\r\n" % (b"x" * 40_000),
        GET + b"X: x\r\n" * 9_000 + b"\r\n",
        GET + b"X: " + b"x" * (4 << 20),
        b"GET /" + b"x" * (4 << 20),
    ],
    ids=["one", "many", "endless", "path"],
)
def test_long_headers_are_refused(site, head):
    status, body = response_on(site.send(head))
    assert (status, json.loads(body)["error"]) == (431, "too_large")


def test_honest_requests_near_the_limits_are_answered(site):
    request = POST + b"X: %s\r\nContent-Length: 60000\r\n\r\n%s" % (b"x" * 30_000, b"y" * 60_000)
    client = site.send(b"")
    for step in (7_000, 50_000, len(request)):
        for start in range(0, len(request), step):
            client.sendall(request[start : start + step])
            time.sleep(0.01)
        assert response_on(client) == (200, b"y" * 60_000)
    assert not site.drops


def test_what_is_no_request_and_an_endless_pipeline_are_refused(site):
    status, body = response_on(site.send(b"\x16\x03\x01"))
    assert (status, json.loads(body)["error"]) == (400, "invalid_http")
    site.send((GET + b"\r\n") * 1_000)
    wait_for(lambda: site.drops == ["invalid"] * 2, "the refusal", 30)
