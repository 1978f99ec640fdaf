"""The demo's last step: `serve` starts from the archive, and blocks a payment over HTTP."""

import logging
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from datetime import datetime, timedelta
from http.client import HTTPConnection

import msgspec

from ....streams.errors import StorageError
from ....streams.records.types import Answer, Edge, Score
from ....streams.serde.encoding import encode
from ...config.config import Config
from ...config.home import Home
from ...operations.listener import open_listener
from ...serve.run import prepared_server
from .report import Exchange

log = logging.getLogger(__name__)

_REPORTED = 20  # payees on the list

_RULES = """\
[lists]
reported = {reported}

[[rules]]
name = "reported-payee"
when = "dst IN reported"
action = "block"
reason = "The payee has been reported for fraud"
"""


def decide_over_http(home: Home, config: Config, frauds: Sequence[Score]) -> Exchange:
    """List the payees of the latest `frauds` in a rule, and ask about a new payment to the last.

    The frauds are in the order of time.
    """
    payees = list(dict.fromkeys(each.dst or "" for each in reversed(frauds)))[:_REPORTED]
    home.rules_file(config).write_text(_RULES.format(reported=encode(payees).decode()), "utf-8")
    last = frauds[-1]
    assert isinstance(last.time, datetime)
    payer = next((each.src for each in reversed(frauds) if each.dst != last.dst), None)
    tomorrow = last.time.replace(microsecond=0) + timedelta(days=1)
    payment = Edge("pay-1", payer or "newcomer", payees[0], tomorrow, amount=250)
    log.info("Starting `serve`, to decide on a new payment")
    with _serving(home, config) as post:
        return Exchange(payment, msgspec.json.decode(post(encode(payment)), type=Answer))


@contextmanager
def _serving(home: Home, config: Config) -> Iterator[Callable[[bytes], bytes]]:
    """Run a server in a thread, and yield a function that asks it for a decision."""
    with open_listener(config.serve) as listener, prepared_server(home, config, listener) as server:
        host, port = listener.socket.getsockname()[:2]
        thread = threading.Thread(target=server.run, args=([listener.socket],), daemon=True)

        def post(body: bytes) -> bytes:
            while thread.is_alive():
                with closing(HTTPConnection(host, port, timeout=60)) as connection:
                    connection.request("POST", "/v1/decisions", body)
                    response = connection.getresponse()
                    text = response.read()
                if response.status == 200:
                    return text
                if b'"starting"' not in text:
                    raise StorageError(f"The demo's server answered {text.decode()}")
                time.sleep(0.2)
            raise StorageError("The demo's server has stopped.")

        thread.start()
        try:
            yield post
        finally:
            server.should_exit = True
            thread.join()
