"""What a block, a capture and an analyst's answer do to a payment, on every server."""

import json
from itertools import count

import pytest

from deftstream.pipeline.query import query
from tests import probes
from tests.chaos.workers import wait_for
from tests.rig import DAY, ORIGIN
from tests.support import aggregate, edge

RULES = """
[[rules]]
name = "limit"
when = "spent > 15000"
action = "block"

[[rules]]
name = "probe"
when = "amount = 0 AND spent >= 0"
action = "review"
reason = "Spent"
"""
IDS = map("probe-{}".format, count())


@pytest.fixture
def limited(site):
    site.configure(1, aggregates=[aggregate("spent", "src", "sum", "amount", "1d")])
    site.write_rules(RULES)
    site.rig.send({"watermark": ORIGIN})
    return site


def spent(server):
    text = server.decide(edge(next(IDS), ORIGIN + 900, amount=0))["reasons"][-1]["text"]
    return float(text.rpartition("= ")[2].rstrip(")").replace(",", ""))


@pytest.mark.parametrize("status", [{}, {"status": "settled"}])
def test_a_blocked_payment_stops_no_coffee_here_on_a_replica_or_after_a_restart(limited, status):
    first, second = (limited.start().wait_until_ready() for _ in range(2))
    large = edge("large", ORIGIN + 1, amount=20_000, **status)
    assert first.decide(large)["action"] == first.decide(large)["action"] == "block"
    assert first.decide(edge("coffee", ORIGIN + 2, amount=3.5))["action"] == "allow"
    wait_for(lambda: spent(second) == 3.5, "the replica")
    first.stop()
    assert spent(limited.start().wait_until_ready()) == 3.5

    limited.rig.send(edge("large", ORIGIN + 1, amount=20_000), {"watermark": ORIGIN + DAY})
    limited.rig.work()
    sql = "SELECT id, status FROM payments WHERE amount > 0 ORDER BY time"
    assert query(limited.rig.archive, sql).to_pydict() == {
        "id": ["large", "coffee"],
        "status": ["declined", None],
    }
    assert limited.rig.read("rejected") == []


def test_a_capture_updates_its_authorisation_and_gets_the_first_answer(limited):
    first, second = (limited.start().wait_until_ready() for _ in range(2))
    answer = first.decide(edge("1", ORIGIN + 1, amount=100, status="AUTHORISED"))
    wait_for(lambda: probes.get(second.address, "/v1/decisions/1")[0] == 200, "the replica")
    capture = edge("1", ORIGIN + 60, amount=63.2, status="captured")
    assert second.decide(capture) == second.decide(capture) == answer
    wait_for(lambda: spent(first) == 63.2, "the update")
    assert first.decide(capture) == answer

    for change, status, words in [
        ({"amount": 70}, 409, "An update needs"),
        ({"dst": "other", "status": "reversed"}, 409, "the same accounts"),
        ({"status": "lost"}, 422, "'lost' is no status"),
        ({"id": "unknown", "src": None, "status": "reversed"}, 422, "needs src"),
    ]:
        code, problem = first.post(capture | change)
        assert (code, words in problem["detail"]) == (status, True), problem
    assert spent(first) == spent(second) == 63.2

    for server in (first, second):
        server.stop()
    limited.rig.send({"watermark": ORIGIN + DAY})
    limited.rig.work()
    for table, amounts in {"payments": [63.2], "decisions": [100], "scores": [63.2]}.items():
        found = query(limited.rig.archive, f"SELECT amount FROM {table} WHERE id = '1'")
        assert found["amount"].to_pylist() == amounts


def test_an_allowed_request_is_completed_as_it_says_whatever_came_before_or_comes_after(limited):
    limited.rig.send(edge("1", ORIGIN + 1, amount=100))
    server = limited.start().wait_until_ready()
    for id, amount, status in [("1", 63.2, "captured"), ("2", 5, "settled"), ("2", 5, "declined")]:
        server.decide(edge(id, ORIGIN + 2, amount=amount, status=status))
    assert spent(server) == 68.2


def test_a_payment_is_asked_for_by_its_id(limited):
    server = limited.start().wait_until_ready()
    answer = server.decide(edge("a/b c", ORIGIN + 1, amount=5))
    status, body = probes.get(server.address, "/v1/decisions/a%2Fb%20c")
    assert (status, json.loads(body)) == (
        200,
        {"id": "a/b c", "decision": answer, "resolution": None},
    )
    for path, status in {"other": 404, "1?shard=x": 422, "x" * 600: 422}.items():
        assert probes.get(server.address, f"/v1/decisions/{path}")[0] == status
