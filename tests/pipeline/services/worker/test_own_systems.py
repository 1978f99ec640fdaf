"""A bank's Avro payments and its topic of chargebacks, with nothing but config."""

import asyncio
import json
import tomllib
from dataclasses import replace
from datetime import UTC, datetime
from decimal import Decimal

import pytest
from confluent_kafka import Producer
from confluent_kafka.schema_registry import SchemaRegistryClient
from confluent_kafka.schema_registry.avro import AvroDeserializer, AvroSerializer
from confluent_kafka.serialization import MessageField, SerializationContext

from deftstream.pipeline.config import Home, merge
from deftstream.pipeline.services.operations import Metrics, examine
from deftstream.streams import ScoreConsumer
from deftstream.streams.datasets import Simulation
from deftstream.streams.records import Topics
from tests import plain_client
from tests.commands import QUICK
from tests.docs.pages import blocks
from tests.rig import DAY, ORIGIN, at
from tests.schema_registry import gate
from tests.streams.ingest.serde.test_registry import DECIMAL, record
from tests.support import edge

pytestmark = pytest.mark.slow

MILLIS = {"type": "long", "logicalType": "timestamp-millis"}
AUTHORISATION = record(
    "Authorisation",
    auth=json.loads(record("Auth", ref="string", at=MILLIS)),
    merchant="string",
    total=["null", DECIMAL],
)
CHARGEBACK = record("Chargeback", case="long", original_ref="string", opened=MILLIS)


def moment(ticks):
    return datetime.fromtimestamp(ticks / 1e6, UTC)


def test_from_init_to_alerts_and_a_retraining(cli, cluster, stream, schema_registry, mlflow_uri):
    recording = Simulation(days=68, edges_per_day=300).record()  # whose ways change at day 34
    theirs = Topics().of(f"{stream}-bank")
    cluster.create_topics(theirs, 1)
    registry, producer = (
        SchemaRegistryClient({"url": schema_registry}),
        Producer({"bootstrap.servers": cluster.bootstrap}),
    )

    def publish(days):
        def send(topic, serialise, value, ticks, key=None):
            if (ticks // 10**6 - ORIGIN) // DAY in days:
                producer.produce(
                    topic, serialise(value, SerializationContext(topic, MessageField.VALUE)), key
                )

        chargeback, authorisation = (
            AvroSerializer(registry, each) for each in (CHARGEBACK, AUTHORISATION)
        )
        for n, label in enumerate(recording.labels.to_pylist()):
            if label["label"]:
                value = {
                    "case": n,
                    "original_ref": label["id"],
                    "opened": moment(label["known_at"]),
                }
                send(theirs.labels, chargeback, value, label["known_at"])
        for row in recording.edges.to_pylist():
            value = {"auth": {"ref": row["id"], "at": moment(row["time"])}, "merchant": row["dst"]}
            total = Decimal(f"{row['amount']:.2f}")
            send(theirs.edges, authorisation, value | {"total": total}, row["time"], row["src"])
        assert producer.flush(60) == 0

    assert cli.run("init", "--window", "1d").code == 0
    home = Home(cli.home)
    here = {
        "stream": {"name": stream},
        "kafka": {"bootstrap": cluster.bootstrap, "partitions": 1},
        "topics": {"edges": theirs.edges, "labels": theirs.labels},
        "schema_registry": {"url": schema_registry},
        "storage": {"mlflow": mlflow_uri},
        "window": {"idle_timeout": "300ms"},
        "labels": {"mature_after": "7d"},
        "train": {"scorer": "trees"},
        "trees": {"rounds": 20},
    }
    documented = tomllib.loads(blocks("docs/guides/mapping.md", "toml")[0])
    home.write_config(
        merge(tomllib.loads(home.config_file.read_text()), documented, here), replace=True
    )
    cli.setenv(QUICK)

    publish(range(22))
    sampled = {each["input"]: each for each in cli.json("sample")["topics"]}
    assert [(each["records"] > 0, each["notes"]) for each in sampled.values()] == [(True, [])] * 2
    assert cli.json("worker", "--until-idle")["rejected"] == 0
    cli.json("train", "--promote")
    publish(range(22, 34))
    cli.json("worker", "--until-idle")

    topics = home.config().topic_names
    deserialise = AvroDeserializer(registry)
    context = SerializationContext(topics.alerts, MessageField.VALUE)
    alerts = [
        a
        for _, a in plain_client.read_all(
            cluster.bootstrap, topics.alerts, lambda v: deserialise(v, context)
        )
    ]
    frauds = {each["id"] for each in recording.labels.to_pylist() if each["label"]}
    caught = sum(each["id"] in frauds for each in alerts) / len(alerts)
    assert caught > 3 * len(frauds) / len(recording.edges) and alerts[0]["reasons"]
    with ScoreConsumer(
        cluster.bootstrap,
        stream=stream,
        alerts=True,
        follow=False,
        schema_registry={"url": schema_registry},
    ) as ours:
        assert [(a.id, a.score, a.time) for a in ours] == [
            (a["id"], a["score"], a["time"]) for a in alerts
        ]
    assert [each["id"] for each in cli.json("tail", "alerts", "--from", "earliest")] == [
        a["id"] for a in alerts
    ]

    cli.json("retrain")
    [job] = cli.json("trainer", "--until-idle")["jobs"]
    assert job["version"] == "2" and job["outcome"] in ("promoted", "refused"), job
    assert cli.json("verify")["differences"] == []


def test_worker_waits_for_a_registry_that_is_away(rig, schema_registry, caplog):
    schema = record("Edge", id="string", src="string", dst="string", time="long")
    serialise = AvroSerializer(SchemaRegistryClient({"url": schema_registry}), schema)
    context, is_away, metrics = (
        SerializationContext(rig.stream, MessageField.VALUE),
        [True],
        Metrics(),
    )
    with gate(schema_registry, lambda _: is_away and 503) as url:
        rig.configure(sections={"schema_registry": {"url": url}})
        rig.send(*(serialise(each, context) for each in at(1, 2)), {"watermark": ORIGIN + DAY})

        async def until_it_waits(running):
            while metrics.health.phase != "waiting":
                assert not running.done()
                await asyncio.sleep(0.05)
            assert "Schema Registry" in metrics.health.why_not_ready()

        async def until_it_is_back(running):
            metrics.health.phase = "starting"
            await until_it_waits(running)
            is_away.clear()
            await rig.commits(running, lambda last: "scores" in last.tables)

        assert rig.work_during(until_it_waits, metrics=metrics).scores == 0  # and stops when told
        assert rig.work_during(until_it_is_back, metrics=metrics).scores == 2
    assert rig.read("rejected") == [] and "HTTP 503" in caplog.text


@pytest.mark.parametrize("output", ["windows", "rejected"])
def test_other_outputs_in_avro(rig, schema_registry, output):
    rig.configure(sections={"schema_registry": {"url": schema_registry, "avro_outputs": [output]}})
    rig.send(*at(1), b"\xff", {"watermark": ORIGIN + DAY})
    rig.work()
    topic, deserialise = (
        getattr(rig.topics, output),
        AvroDeserializer(SchemaRegistryClient({"url": schema_registry})),
    )
    context = SerializationContext(topic, MessageField.VALUE)
    [(_, read)] = plain_client.read_all(
        rig.cluster.bootstrap, topic, lambda v: deserialise(v, context)
    )
    assert (
        read.items()
        >= ({"offsets": {"0": [0, 0]}} if output == "windows" else {"value": b"\xff"}).items()
    )


def test_a_field_that_vanishes_is_named_in_the_log_a_metric_and_status(rig, caplog, tmp_path):
    places = {"bootstrap": rig.cluster.bootstrap}
    rig.configure(sections={"edges": {"message": {"amount": "auth.eur"}}})
    rig.send(*(edge(str(n), ORIGIN + n, auth={"eur" if n < 40 else "euro": 5}) for n in range(70)))
    rig.work(metrics=(metrics := Metrics()))
    assert (
        "None of the last 30 edges looked at has auth.eur, though earlier ones had" in caplog.text
    )
    assert metrics.registry.get_sample_value("deftstream_field_missing", {"field": "auth.eur"}) == 1
    finding = examine(
        Home(tmp_path), replace(rig.config, kafka=replace(rig.config.kafka, **places))
    )["topics"]
    assert (finding.state, "auth.eur" in finding.detail) == ("warning", True)
