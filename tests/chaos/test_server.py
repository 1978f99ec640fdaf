"""`serve` in a process of its own, killed under load while its broker is down."""

import re
import signal
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from http.client import HTTPException

import pytest

from deftstream.streams.local_kafka import LocalBroker
from tests import plain_client, probes
from tests.chaos.workers import wait_for
from tests.pipeline.services.serve.conftest import COUNTING
from tests.pipeline.services.serve.servers import paid, post
from tests.rig import ORIGIN
from tests.support import edge

CONFIG = """
[[aggregates]]
name = "paid"
by = "src"
how = "count"
over = "1d"
"""
MOST = 20_000


@pytest.mark.long
def test_a_killed_server_loses_no_answer(kafka_jars, cli):
    cli.home.mkdir(exist_ok=True)
    (cli.home / "deftstream.toml").write_text(CONFIG)
    (cli.home / "rules.toml").write_text(COUNTING)
    broker, answers = LocalBroker(cli.home / "kafka"), {}

    def start():
        server = stack.enter_context(cli.spawn("serve", "--port", "0", stdout=subprocess.PIPE))
        stack.callback(server.kill)
        address = re.search(r"//(.*?)/", server.stdout.readline())[1]
        wait_for(lambda: probes.get(address, "/readyz")[0] == 200, "the server", 180)
        return server, address

    def payment(n):
        return edge(f"e{n}", ORIGIN + n)

    def load(address):
        with suppress(OSError, HTTPException):
            for n in range(MOST):
                status, answers[n] = post(address, payment(n))
                assert status == 200

    with ExitStack() as stack:
        stack.callback(broker.stop)
        broker.start()
        server, address = start()
        loading = stack.enter_context(ThreadPoolExecutor(1)).submit(load, address)
        wait_for(lambda: len(answers) > 200, "some answers")
        broker._process().kill()
        wait_for(lambda: answers[len(answers) - 1]["stale"] or loading.done(), "a stale answer")
        server.kill()
        loading.result()
        count = len(answers)
        assert count < MOST

        bootstrap, (server, address) = broker.start(), start()
        assert all(post(address, payment(n)) == (200, answers[n]) for n in range(0, count, 7))
        # The one that was under way may have been decided. Either way it counts once.
        assert [paid(post(address, payment(count + n))[1]) for n in (0, 1)] == [
            count + 1,
            count + 2,
        ]
        server.send_signal(signal.SIGTERM)
        assert server.wait(60) == 0

        ids = {f"e{n}" for n in range(count + 2)}
        for topic in ("decisions", "decided"):
            assert {
                each["id"] for each in plain_client.values(bootstrap, f"deftstream.{topic}")
            } == ids
        assert sorted(
            each["id"] for each in cli.json("query", "SELECT id FROM decisions")
        ) == sorted(ids)
