"""What the routes refuse, and how quickly."""

import asyncio
import json
import socket
import time

import httpx
import jsonschema
import pytest

from deftstream.pipeline.engine import ActiveModels
from deftstream.pipeline.query import query
from deftstream.pipeline.services.operations import open_listener
from deftstream.pipeline.services.serve import ServeMetrics
from deftstream.pipeline.services.serve.api import Reply
from deftstream.pipeline.services.serve.app import create_app
from deftstream.streams.errors import ConfigError
from tests import probes
from tests.rig import DAY, ORIGIN
from tests.support import config_of, edge

TOKEN = "a-token-of-some-length"
MAPPED = {
    "features": ["fee"],
    "categories": ["mcc"],
    "links": ["device"],
    "message": {"id": "auth.id", "src": "auth.card", "amount": "cents", "amount_scale": 0.01},
}
GOOD = {"auth": {"id": 1, "card": "c"}, "dst": "shop", "time": ORIGIN, "cents": "1999"}


def test_a_request_goes_through_the_mapping_and_a_bad_one_names_its_field(site):
    site.configure(edges=MAPPED, serve={"token": TOKEN})
    site.write_rules(
        '[[rules]]\nname = "x"\nwhen = "amount = 19.99 AND device = 7"\naction = "block"'
    )
    server, bearer = site.start().wait_until_ready(), {"Authorization": f"Bearer {TOKEN}"}
    for headers in ({}, {"Authorization": "Bearer wrong"}, {"Authorization": "Bearer é"}):
        assert server.post(GOOD, **headers)[0] == 401
    for body, status, words in [
        (b"{", 400, "truncated"),
        (b"", 400, "truncated"),
        (b"\xff", 400, "malformed"),
        (b"[]", 422, "must be an object"),
        (b"[" * 9_000, 413, "nested"),
        ({"watermark": ORIGIN}, 422, "an edge needs auth.id"),
        (GOOD | {"auth": {"id": 1}}, 422, "auth.card"),
        (GOOD | {"cents": "lots"}, 422, "cents"),
        (GOOD | {"dst": ""}, 422, "dst"),
        (GOOD | {"time": "yesterday"}, 422, "time"),
        (GOOD | {"time": time.time() + 86_400}, 422, "future_tolerance"),
        (GOOD | {"features": {"fee": "x"}}, 422, "fee"),
        (GOOD | {"features": {"mcc": [1]}}, 422, "mcc"),
        (GOOD | {"links": {"device": 1.5}}, 422, "device"),
    ]:
        found, problem = server.post(body, **bearer)
        assert (found, words in problem["detail"]) == (status, True), (body, problem)
    assert server.post(GOOD, "/v2/decisions", **bearer)[0] == 404

    host, port = server.address.split(":")
    for framing in (
        b"Content-Length: 99999999999\r\n\r\n",
        b"Transfer-Encoding: chunked\r\n\r\n11000\r\n" + b" " * 0x11000,
    ):
        with socket.create_connection((host, int(port)), 30) as client:  # the body never ends
            client.sendall(
                b"POST /v1/decisions HTTP/1.1\r\nHost: x\r\nAuthorization: Bearer %s\r\n%s"
                % (TOKEN.encode(), framing)
            )
            assert client.recv(12) == b"HTTP/1.1 413"

    body = GOOD | {"links": {"device": 7.0}, "features": {"fee": 1e30}}
    status, answer = server.post(body, **bearer)
    assert (status, answer["id"], answer["action"], answer["rules"]) == (200, "1", "block", ["x"])
    described = json.loads(probes.get(server.address, "/openapi.json")[1])
    post, components = (
        described["paths"]["/v1/decisions"]["post"],
        {"components": described["components"]},
    )
    request = post["requestBody"]["content"]["application/json"]["schema"]
    jsonschema.validate(body, request)
    assert not jsonschema.Draft202012Validator(request).is_valid(GOOD | {"auth": {"id": 1}})
    jsonschema.validate(
        answer, post["responses"]["200"]["content"]["application/json"]["schema"] | components
    )
    samples = probes.samples(server.address)
    assert samples["deftstream_serve_requests_total", "401"] == 3
    assert samples["deftstream_serve_rule_hits_total", "x"] == 1
    assert probes.get(server.address, "/healthz")[0] == 200


def test_a_row_of_the_export_is_decided_and_one_with_no_rate_is_at_least_reviewed(site):
    file = {"id": "Ref", "src": "Card", "dst": "Shop", "time": "When", "amount": "Amount"}
    file |= {"currency": "Ccy", "amount_scale": 0.01, "dst_prefix": "shop:"}
    edges = {"file": file, "links": ["device_id"], "required": ["amount", "device_id"]}
    site.configure(edges=edges | {"rates": {"EUR": 1, "GBP": 2}})
    site.rig.active_models = ActiveModels()
    site.write_rules(
        '[[rules]]\nname = "dear"\nwhen = "amount = 40 AND device_id = 7"\naction = "block"\n'
        '[[rules]]\nname = "listed"\nwhen = "dst = \'bad\'"\naction = "block"\n'
        '[[rules]]\nname = "friend"\nwhen = "dst = \'good\'"\naction = "allow"\n'
    )
    server = site.start().wait_until_ready()
    row = {"Card": 1, "Shop": 2, "When": ORIGIN, "Amount": 2000, "Ccy": "GBP", "device_id": 7}
    for n, (change, action, codes) in enumerate(
        [
            ({}, "block", ["rule.dear"]),
            ({"Ccy": "EUR"}, "allow", []),
            ({"Ccy": "CHF"}, "review", ["server.no_rate"]),
            ({"Ccy": "CHF", "Shop": "bad"}, "block", ["rule.listed", "server.no_rate"]),
            ({"Ccy": "CHF", "Shop": "good"}, "review", ["rule.friend", "server.no_rate"]),
        ]
    ):
        answer = server.decide(row | change | {"Ref": n})
        assert (answer["action"], [each["code"] for each in answer["reasons"]]) == (action, codes)
    assert "Ccy 'CHF' names no currency" in answer["reasons"][-1]["text"]
    assert server.decide(row | change | {"Ref": n}) == answer
    assert probes.samples(server.address)["deftstream_serve_doubts_total", "server.no_rate"] == 3

    own = edge("own", ORIGIN, amount=40)
    assert server.decide(own | {"links": {"device_id": 7}})["action"] == "block"
    assert server.decide(own | {"id": "mixed", "device_id": 7})["action"] == "block"
    for body, field in ((own, "device_id"), (row | {"Ref": 9, "Amount": None}, "Amount")):
        status, problem = server.post(body)
        assert (status, problem["error"]) == (422, "missing_field")
        assert field in problem["detail"]
    for change in ({"Amount": "9.500 €"}, {"amount": "9.500 €"}, {"time": 20240325}):
        body = own | {"id": "vague", "amount": None, "device_id": 7, "Amount": 1, "Ccy": "EUR"}
        status, problem = server.post(body | change)
        assert (status, "could" in problem["detail"]) == (422, True), problem

    described = json.loads(probes.get(server.address, "/openapi.json")[1])
    content = described["paths"]["/v1/decisions"]["post"]["requestBody"]["content"]
    is_valid = jsonschema.Draft202012Validator(content["application/json"]["schema"]).is_valid
    bodies = [row | {"Ref": 0}, own | {"links": {"device_id": 7}}, row, own]
    assert list(map(is_valid, bodies)) == [True, True, False, False]

    # The worker gets the same edges from the server as from a producer of the same rows.
    server.stop()
    site.rig.send(row | {"Ref": 0}, row | {"Ref": 2, "Ccy": "CHF"})
    for partition in range(2):
        site.rig.send({"watermark": ORIGIN + DAY}, partition=partition)
    site.rig.work()
    edges = query(site.rig.archive, "SELECT id, dst, amount FROM edges ORDER BY id LIMIT 4")
    assert [tuple(each.values()) for each in edges.to_pylist()] == [
        ("0", "shop:2", 40),
        ("1", "shop:2", 20),
        ("2", "shop:2", None),
        ("3", "shop:bad", None),
    ]
    assert site.rig.read("rejected") == []


def test_off_loopback_it_needs_a_token(monkeypatch):
    monkeypatch.setattr(socket, "create_server", None)  # nothing may be bound
    with (
        pytest.raises(ConfigError, match="DEFTSTREAM_SERVE__TOKEN"),
        open_listener(config_of(serve={"host": "0.0.0.0"}).serve),
    ):
        pass


class Service:
    doubts = ()

    def __init__(self, answerer):
        self.answerer = answerer

    def why_not_ready(self):
        return None if self.answerer else "It is starting."


def statuses(answerer, requests=1, headers=None, **serve):
    """Of requests that all come in one turn of the event loop."""

    async def send():
        app = create_app(config_of(serve=serve), Service(answerer), ServeMetrics(), "")
        async with httpx.AsyncClient(
            transport=httpx.ASGITransport(app), base_url="http://localhost"
        ) as client:
            posts = (
                client.post("/v1/decisions", json=edge(str(n), ORIGIN), headers=headers)
                for n in range(requests)
            )
            return [each.status_code for each in await asyncio.gather(*posts)]

    return asyncio.run(send())


def allow(requests):
    return [Reply(200, b"{}")] * len(requests)


def test_overload_is_refused_and_not_queued():
    assert statuses(allow, 10, max_waiting=4) == [200] * 4 + [503] * 6


def test_a_server_that_is_starting_or_failing_says_so():
    assert statuses(None) == [503]
    assert statuses(lambda _: 1 / 0, 2) == [500, 500]


@pytest.mark.parametrize("headers", [{"Origin": "https://shop.example"}, {"Host": "shop.example"}])
def test_without_a_token_no_web_page_is_answered(headers):
    assert statuses(allow, headers=headers) == [403]
