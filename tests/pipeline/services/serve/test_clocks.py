"""A server's counts under misdated payments and bursts, on a real broker."""

import time

from tests.pipeline.services.serve.servers import paid
from tests.pipeline.services.serve.test_stream import wait_until_read
from tests.rig import ORIGIN
from tests.support import aggregate, edge


def test_payments_from_a_fast_clock_change_no_other_cards_count_even_after_a_restart(site):
    site.configure(
        window={"length": "10m"}, aggregates=[aggregate("paid", "src", "count", "", "10m")]
    )
    site.write_rules()
    server, now = site.start().wait_until_ready(), int(time.time())

    def counts(server, numbers):
        return [paid(server.decide(edge(f"own{n}", now + n, src="card"))) for n in numbers]

    assert counts(server, range(2)) == [1, 2]
    for n in range(8):
        server.decide(edge(f"ahead{n}", now + 58 * 60, src=f"other{n}"))
    assert counts(server, range(2, 4)) == [3, 4]
    server.stop()
    assert counts(site.start().wait_until_ready(), range(4, 6)) == [5, 6]


def test_edges_of_a_burst_are_decided_on_what_they_found_when_kafka_brought_them(site):
    site.write_rules()
    # They share their time, so a payment that was decided on the present would count them all.
    edges = [edge(f"e{n:05}", ORIGIN, src="card") for n in range(10_000)]
    site.rig.send(*edges[:5_000])
    server = site.start().wait_until_ready()
    site.rig.send(*edges[5_000:])
    wait_until_read(site, server)
    assert [paid(server.decide(edges[n])) for n in (0, 2_500, 5_000)] == [1, 2_501, 5_001]
