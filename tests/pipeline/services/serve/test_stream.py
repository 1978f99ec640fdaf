"""`serve` on a real broker and a real registry."""

import json
import shutil
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from itertools import count, product
from pathlib import Path

import jsonschema
import numpy as np
import pytest

from deftstream.pipeline.config import Home
from deftstream.pipeline.lifecycle.monitoring import measure_decisions, replay_arrivals
from deftstream.pipeline.query import query
from deftstream.pipeline.services.serve import senders
from deftstream.pipeline.services.serve.journal import open_journal
from deftstream.pipeline.sources import encoder_for
from tests import probes
from tests.chaos.workers import wait_for
from tests.pipeline.services.serve.conftest import COUNTING
from tests.pipeline.services.serve.servers import paid
from tests.rig import DAY, ORIGIN
from tests.support import aggregate, config_for, edge, fit, scores_of

pytestmark = pytest.mark.slow

SCHEMA = json.loads((Path(__file__).parents[4] / "docs/schemas/decisions.json").read_text())
_numbers = count()


def wait_until_read(site, server, topic="edges", partition=0):
    """Send an edge or a decision after all others, and wait until the server has counted it."""
    payer, probes_sent = f"marker-{next(_numbers)}", count(1)
    record = edge(payer, ORIGIN, src=payer, dst=payer)
    if topic == "decisions":
        record = site.rig.read(topic)[0] | {"id": payer, "edge": record}
    site.rig.send(record, topic=topic, partition=partition)

    def has_counted():
        n = next(probes_sent)
        return paid(server.decide(edge(f"{payer}-{n}", ORIGIN, src=payer, dst=payer))) > n

    wait_for(has_counted, "the marker", 60)


def test_a_files_edges_in_order_get_the_scores_of_score_at_arrival(site, recording, model):
    """History comes from the archive, then from Kafka alone, and then over HTTP."""
    eager = replace(model.arrival.operating_point, threshold=0.02)
    model = replace(model, arrival=replace(model.arrival, operating_point=eager))
    rig, version = site.rig, site.promote(model)
    rig.replay(range(12))
    rig.work()
    rig.replay(range(12, 16))
    encoder, later = (
        encoder_for(site.config),
        recording.labels["known_at"].to_numpy() >= (ORIGIN + 16 * DAY) * 10**6,
    )
    rig.send(*encoder.inputs("labels", recording.labels.filter(later)), topic="labels")
    server = site.start().wait_until_ready()

    expected = scores_of(recording, site.config, model.at_arrival())[16 * 300 : 17 * 300 + 50]
    answers = list(
        map(server.decide, encoder.inputs("edges", recording.edges[16 * 300 : 17 * 300 + 50]))
    )
    assert [each["id"] for each in answers] == expected["id"].to_pylist()
    assert [each["score"] for each in answers] == expected["score"].to_pylist()
    flagged = [each for each in answers if each["action"] == "review"]
    assert [each["id"] for each in flagged] == expected.filter(expected["alert"])["id"].to_pylist()
    assert flagged and all(each["reasons"] and each["model"] == version for each in flagged)
    assert not any(each["stale"] for each in answers)

    server.stop()
    published = {each["id"]: each for each in rig.read("decisions")}
    archived = {each["id"]: each for each in query(rig.archive, "FROM decisions").to_pylist()}
    jsonschema.validate(published[flagged[0]["id"]], SCHEMA)
    assert len(published) == len(archived) == len(answers)
    for answer in answers:
        record, row = published[answer["id"]], archived[answer["id"]]
        assert record.items() >= answer.items()
        assert all(row[name] == value for name, value in answer.items() if name != "v")
        assert (row["src"], row["amount"]) == (record["edge"]["src"], record["edge"]["amount"])
        inputs = np.array([record["inputs"], row["inputs"]], np.float32)
        again = model.arrival.operating_point.probabilities(model.arrival.scorer.logits_of(inputs))
        assert again.tolist() == [answer["score"]] * 2

    rig.replay(range(16, 20))
    rig.work()
    [quality] = measure_decisions(rig.archive, site.config, 20)
    assert (quality.model, quality.labelled) == (version, len(answers))
    assert quality.illicit and quality.money_caught + quality.money_missed > 0
    skew = replay_arrivals(
        rig.archive, site.config, 20, replace(model, version=version).at_arrival()
    ).skew
    assert (skew.decisions, skew.inputs_differ, skew.mean_score_difference) == (len(answers), 0, 0)


def test_an_edge_counts_once_from_any_side_and_a_retry_gets_the_first_answer(site):
    site.write_rules()
    server = site.start().wait_until_ready()
    first, second, third = (edge(f"e{n}", ORIGIN + n, amount=5) for n in range(3))
    answer = server.decide(first)
    assert (paid(answer), answer["score"], answer["model"]) == (1, None, None)
    site.rig.send(first, second, third)
    wait_until_read(site, server)
    assert server.decide(first | {"time": "2024-01-01T00:00:00Z", "amount": 5.0}) == answer
    assert paid(server.decide(second)) == 2  # as Kafka brought it, before the third
    assert paid(server.decide(edge("e3", ORIGIN + 3))) == 4
    for known in (first, third):
        status, problem = server.post(known | {"amount": 6})
        assert (status, problem["error"]) == (409, "id_conflict")

    server.stop()
    site.write_rules(site.home.rules_file(site.config).read_text().replace("review", "block"))
    restarted = site.start().wait_until_ready()
    assert restarted.decide(first) == answer
    latest = restarted.decide(edge("e4", ORIGIN + 4))
    assert (paid(latest), latest["action"]) == (5, "block")
    restarted.stop()
    ids = [id for id in query(site.rig.archive, "FROM decisions")["id"].to_pylist() if id[0] == "e"]
    assert sorted(ids) == ["e0", "e1", "e3", "e4"]


def test_two_replicas_converge(site, recording, model, tmp_path_factory):
    site.write_rules()
    site.promote(model)
    other = Home(tmp_path_factory.mktemp("replica"))
    shutil.copy(site.home.rules_file(site.config), other.folder)
    servers = [site.start().wait_until_ready(), site.start(other).wait_until_ready()]
    bodies = encoder_for(site.config).inputs("edges", recording.edges[:200])
    answers = [servers[n % 2].decide(body) for n, body in enumerate(bodies)]

    wait_for(lambda: len(site.rig.read("decisions")) == len(bodies), "the decisions", 60)
    for server, partition in product(servers, range(2)):
        wait_until_read(site, server, "decisions", partition)
    assert [servers[(n + 1) % 2].decide(body) for n, body in enumerate(bodies)] == answers

    payers = recording.edges["src"][:200].to_pylist()
    probe = edge("probe", ORIGIN + 2 * DAY, src=max(payers, key=payers.count), dst="new", amount=9)
    with ThreadPoolExecutor() as clients:  # at once, or the second would repeat the first's answer
        one, two = clients.map(lambda server: server.decide(probe), servers)
    assert paid(one) == paid(two) == payers.count(probe["src"]) + 1
    assert one["score"] == pytest.approx(two["score"], rel=0.05)
    assert not any(each["src"].startswith("acct") for each in site.rig.read("edges"))


def test_velocity_is_exact_on_replicas_if_each_payer_goes_to_one(site, tmp_path_factory):
    site.write_rules()
    other = Home(tmp_path_factory.mktemp("replica"))
    shutil.copy(site.home.rules_file(site.config), other.folder)
    servers = [site.start().wait_until_ready(), site.start(other).wait_until_ready()]

    def burst(payer):
        payments = (edge(f"{payer}-{n}", ORIGIN + n, src=f"payer-{payer}") for n in range(150))
        return [paid(servers[payer % 2].decide(each)) for each in payments]

    with ThreadPoolExecutor(4) as clients:
        assert list(clients.map(burst, range(4))) == [list(range(1, 151))] * 4
    for server in servers:
        server.stop()
    assert len(query(site.rig.archive, "SELECT DISTINCT id FROM decisions")) == 600


def test_a_champion_and_the_rules_change_under_load_with_no_failed_request(site, recording, model):
    site.write_rules()
    first = site.promote(model)
    server, answers, done = site.start().wait_until_ready(), [], []
    # This one reads an aggregate that the server does not keep, so history is restored anew.
    settings = {"aggregates": [aggregate("payees", "src", "distinct", "dst", "1d")]}
    other = fit(
        recording, config_for(recording, **settings, train={"scorer": "trees"}, trees={"rounds": 2})
    )

    def load(client):
        for n in range(20_000):
            answers.append(server.decide(edge(f"{client}-{n}", ORIGIN + n, src=f"payer-{client}")))
            assert paid(answers[-1]) >= 1
            if done:
                break
        return n + 1

    with ThreadPoolExecutor(3) as clients:
        loads = [clients.submit(load, client) for client in range(3)]
        try:
            wait_for(lambda: answers, "an answer", 60)
            second = site.promote(other)
            wait_for(lambda: answers[-1]["model"] == second, "the new champion", 120)
            site.write_rules("[[rules]")
            wait_for(
                lambda: probes.samples(server.address)["deftstream_serve_rules_broken"],
                "the break",
                60,
            )
            site.write_rules(COUNTING.replace("review", "block"))
            wait_for(lambda: answers[-1]["action"] == "block", "the new rule", 60)
        finally:
            done.append(True)
        sent = [each.result() for each in loads]
    assert (answers[0]["model"], {each["model"] for each in answers}) == (first, {first, second})
    for client, total in enumerate(sent):
        counts = [paid(each) for each in answers if each["id"].startswith(f"{client}-")]
        assert counts == list(range(1, total + 1))


def test_without_kafka_it_answers_stale_and_sends_its_decisions_later(site):
    site.configure(bootstrap="")
    site.write_rules()
    server = site.start()
    wait_for(lambda: "stale" in server.readiness()[1], "the archive alone", 120)
    assert server.readiness()[0] == 503
    answers = [server.decide(edge(f"e{n}", ORIGIN + n)) for n in range(3)]
    assert [(paid(each), each["stale"]) for each in answers] == [(1, True), (2, True), (3, True)]
    wait_for(lambda: len(query(site.rig.archive, "FROM decisions")) == 3, "the table", 60)
    server.stop()

    site.configure()
    server = site.start().wait_until_ready()
    answer = server.decide(edge("e3", ORIGIN + 3))
    assert (paid(answer), answer["stale"]) == (4, False)
    server.stop()
    assert sorted(each["id"] for each in site.rig.read("decisions")) == ["e0", "e1", "e2", "e3"]
    assert len(query(site.rig.archive, "FROM decisions")) == 4


def test_decisions_in_a_journal_that_nobody_reopens_are_sent_too(site, monkeypatch):
    monkeypatch.setattr(senders, "_ABANDONED_S", 0.3)
    site.configure(bootstrap="")
    with open_journal(site.home.serve_folder):  # as another server or `forget` may have it
        server = site.start()
        wait_for(lambda: "stale" in server.readiness()[1], "the archive alone", 120)
        server.decide(edge("left", ORIGIN))
        server.stop()

    site.configure()
    server = site.start().wait_until_ready()
    wait_for(lambda: site.rig.read("decisions"), "the topic", 60)
    server.stop()
    assert [each["id"] for each in site.rig.read("decisions")] == ["left"]
    assert len(query(site.rig.archive, "FROM decisions")) == 1


def test_without_mlflow_it_starts_from_the_cached_champion_and_answers_stale(site, model):
    version = site.promote(model)
    site.start().wait_until_ready().stop()
    site.configure(storage={"mlflow": f"sqlite:///{site.home.folder}"})  # a folder is no database
    answer = site.start().wait_until_ready().decide(edge("e", ORIGIN))
    assert (answer["model"], answer["stale"]) == (version, True)


def test_each_shard_is_a_graph_of_its_own(site):
    site.configure(window={"sharding": "partition"})
    site.write_rules()
    site.rig.send(edge("e", ORIGIN), partition=1)
    server = site.start().wait_until_ready()
    counts = [
        paid(server.decide(edge("f", ORIGIN + 1), f"/v1/decisions?shard={n}")) for n in (0, 1)
    ]
    assert counts == [1, 2]
    for query_string, word in (("", "?shard=N"), ("?shard=2", "no shard 2"), ("?shard=x", "shard")):
        status, problem = server.post(edge("g", ORIGIN), f"/v1/decisions{query_string}")
        assert status == 422 and word in problem["detail"]
    server.decide(edge("h", ORIGIN + 2), "/v1/decisions?shard=1")
    server.stop()
    for shard in (0, 1):
        site.rig.send({"watermark": ORIGIN + DAY}, partition=shard)
    site.rig.work()
    scored = query(site.rig.archive, "SELECT shard || id FROM scores ORDER BY 1")[0].to_pylist()
    assert scored == ["0f", "1e", "1f", "1h"]
