"""Real servers on loopback, in the test's own process."""

import json
import threading
from contextlib import ExitStack, closing
from http.client import HTTPConnection

from deftstream.pipeline.services.operations import open_listener
from deftstream.pipeline.services.serve import prepared_server
from tests import probes
from tests.chaos.workers import wait_for
from tests.support import as_bytes


def post(address, body, path="/v1/decisions", **headers):
    """The status and the JSON of the answer."""
    with closing(HTTPConnection(address, timeout=60)) as connection:
        connection.request("POST", path, as_bytes(body), headers)
        response = connection.getresponse()
        return response.status, json.loads(response.read())


def paid(answer):
    """The count that the rule `COUNTING` has put into an answer."""
    return int(
        answer["reasons"][0]["text"]
        .replace(",", "")
        .removeprefix("Seen (paid = ")
        .removesuffix(")")
    )


class Server:
    def __init__(self, home, config):
        self._stack = ExitStack()
        listener = self._stack.enter_context(open_listener(config.serve))
        self.address = f"127.0.0.1:{listener.socket.getsockname()[1]}"
        self._server = self._stack.enter_context(prepared_server(home, config, listener))
        self._thread = threading.Thread(target=self._server.run, args=([listener.socket],))
        self._thread.start()

    def readiness(self):
        assert self._thread.is_alive()
        return probes.get(self.address, "/readyz")

    def wait_until_ready(self):
        wait_for(lambda: self.readiness()[0] == 200, "the server", 180)
        return self

    def post(self, body, path="/v1/decisions", **headers):
        return post(self.address, body, path, **headers)

    def decide(self, body, path="/v1/decisions"):
        status, answer = self.post(body, path)
        assert status == 200, answer
        return answer

    def stop(self):
        self._server.should_exit = True
        self._thread.join()
        self._stack.close()
