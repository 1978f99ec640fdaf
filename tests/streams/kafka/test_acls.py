"""A broker that denies by default and takes only OAuth tokens: the manual's ACLs, and renewal."""

import asyncio
import base64
import json
import re
import socket
import threading
import time
from dataclasses import astuple, replace
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from confluent_kafka import admin as theirs

from deftstream.pipeline.config import Home, Serve
from deftstream.pipeline.erasure import forgetting
from deftstream.pipeline.services.operations import examine
from deftstream.streams import BrokerError, Security
from deftstream.streams.kafka import (
    Cluster,
    NativeProducer,
    Record,
    RetrainRequestReader,
    TopicFollower,
    send_request,
)
from deftstream.streams.local_kafka import LocalBroker
from deftstream.streams.records import Packing, RetrainRequest
from tests import plain_client
from tests.chaos.workers import wait_for
from tests.mentions import ROOT
from tests.pipeline.services.serve.servers import Server
from tests.rig import DAY, ORIGIN, Rig, at
from tests.support import edge

pytestmark = pytest.mark.slow

LOGIN = "org.apache.kafka.common.security.oauthbearer.OAuthBearerLoginModule"


@pytest.fixture(scope="module")
def broker(kafka_jars, tmp_path_factory):
    """The administrator's cluster, and the address for everybody else."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = f"127.0.0.1:{free.getsockname()[1]}"
    listeners = f"PLAINTEXT://127.0.0.1:{{port}},SASL_PLAINTEXT://{address}"
    lines = [
        f"listeners={listeners},CONTROLLER://127.0.0.1:{{controller_port}}",
        f"advertised.listeners={listeners}",
        "listener.security.protocol.map=CONTROLLER:PLAINTEXT,PLAINTEXT:PLAINTEXT,"
        "SASL_PLAINTEXT:SASL_PLAINTEXT",
        "authorizer.class.name=org.apache.kafka.metadata.authorizer.StandardAuthorizer",
        "super.users=User:ANONYMOUS",
        "sasl.enabled.mechanisms=OAUTHBEARER",
        "connections.max.reauth.ms=3600000",  # so a session ends with its token
        f"listener.name.sasl_plaintext.oauthbearer.sasl.jaas.config={LOGIN} required "
        'unsecuredLoginStringClaim_sub="broker";',
    ]
    local = LocalBroker(tmp_path_factory.mktemp("kafka"), "\n".join(lines))
    try:
        yield Cluster(local.start()), address
    finally:
        local.stop()


def token(user, life_s=3_600):
    parts = [{"alg": "none"}, {"sub": user, "iat": time.time() - 1, "exp": time.time() + life_s}]
    return "".join(
        base64.urlsafe_b64encode(json.dumps(p).encode()).decode().rstrip("=") + "." for p in parts
    )


def documented(process, stream, topics):
    """A process's row of the manual, as (kind, name, is a prefix, operation)."""
    manual = (ROOT / "docs/guides/kafka.md").read_text()
    read, write, other = re.search(rf"^\| `{process}` \|(.*)\|(.*)\|(.*)\|$", manual, re.M).groups()
    for operation, cell in (("READ", read), ("WRITE", write)):
        for name in re.findall(r"`(\w+)`", cell):
            yield "TOPIC", getattr(topics, name), False, operation
    for operation in re.findall(r"(\w+) on the group `S`", other):
        yield "GROUP", stream, False, operation.upper()
    if "Write on the transactional ids that begin with `S.shard-`" in other:
        yield "TRANSACTIONAL_ID", f"{stream}.shard-", True, "WRITE"
    if "Describe on every topic" in other:
        yield from (("TOPIC", name, False, "DESCRIBE") for name in astuple(topics))


@pytest.fixture
def site(broker, stream, recording, model, tmp_path):
    """A rig whose topics an administrator has made, and a way to become one of its processes."""
    administrator, address = broker
    rig = Rig(administrator, stream, recording, model, tmp_path / "archive")
    rig.send()
    admin = theirs.AdminClient({"bootstrap.servers": administrator.bootstrap})

    def become(process, without=None, **security):
        user = f"{stream}-{process}-{without}"
        acls = [
            theirs.AclBinding(
                kind,
                name,
                "PREFIXED" if is_prefix else "LITERAL",
                f"User:{user}",
                "*",
                operation,
                "ALLOW",
            )
            for kind, name, is_prefix, operation in documented(process, stream, rig.topics)
            if without not in (kind, name)
        ]
        for created in admin.create_acls(acls).values():
            created.result()
        # The controller has them now, but the broker that enforces them may not.
        own = theirs.AclBindingFilter("ANY", None, "ANY", f"User:{user}", None, "ANY", "ANY")
        wait_for(lambda: len(admin.describe_acls(own).result()) >= len(set(acls)), "the ACLs")
        (file := tmp_path / user).write_text(token(user))
        login = {"sasl": "OAUTHBEARER"} | (security or {"token_file": str(file)})
        rig.config = replace(rig.config, kafka=type(rig.config.kafka)(bootstrap=address, **login))
        rig.cluster = Cluster(address, rig.config.kafka)
        return user

    return rig, become


def test_each_process_runs_on_its_own_row(site, broker, tmp_path):
    rig, become = site
    home, topics = Home(tmp_path), rig.topics
    become("replay")
    rig.replay(range(3))
    become("worker")
    assert rig.work().scores == 900
    assert rig.work(from_backup=True).scores == 0

    become("console")
    label = {"kind": "edge", "id": "1", "label": 1, "known_at": ORIGIN}
    rig.cluster.partitions(topics.labels)
    rig.cluster.send(topics.labels, json.dumps(label).encode(), b"1")
    for process in ("console", "retrain"):
        become(process)
        rig.cluster.create_topics(topics, 1)
        send_request(rig.cluster, topics.retrain, RetrainRequest(process))
    become("trainer")
    rig.cluster.create_topics(topics, 1)
    reader = RetrainRequestReader(rig.cluster, topics.retrain, {})
    assert [each.reason for each in reader.take()[0]] == ["console", "retrain"]
    reader.close()

    for process in ("status", "console"):
        become(process)
        findings = examine(home, rig.config)
        assert {findings[part].state for part in ("broker", "topics", "durability")} == {"ok"}
        assert findings["worker"].detail.startswith("None is running.")
    become("forget")
    forgetting.begin(home, rig.config, [rig.recording.edges["src"][0].as_py()])
    assert forgetting.finish(home, rig.config)[0].rows["edges"]

    become("serve")
    server = Server(home, replace(rig.config, serve=Serve(port=0, rules_only=True)))
    try:
        wait_for(lambda: server.readiness()[0] == 200, server.readiness, 40)
        server.decide(edge("now", ORIGIN + 3 * DAY))
        wait_for(lambda: plain_client.values(broker[0].bootstrap, topics.decisions), "the decision")
    finally:
        server.stop()


def test_decided_payments_wait_until_the_acls_let_them_reach_the_worker(site, broker, tmp_path):
    rig, become = site
    home, bootstrap = Home(tmp_path), broker[0].bootstrap

    def serve(*payments, **acls):
        become("serve", **acls)
        server = Server(home, replace(rig.config, serve=Serve(port=0, rules_only=True)))
        try:
            list(map(server.wait_until_ready().decide, payments))
        finally:
            server.stop()

    serve(*at(1), without=rig.topics.decided)
    assert len(plain_client.values(bootstrap, rig.topics.decisions)) == 1
    become("worker", without=rig.topics.decided)
    plain_client.send(bootstrap, rig.topics.edges, [*at(2), {"watermark": ORIGIN + DAY}])
    assert rig.work().scores == 1

    serve()
    become("worker")  # whose checkpoint knows nothing of the topic
    plain_client.send(bootstrap, rig.topics.edges, [{"watermark": ORIGIN + 2 * DAY}])
    rig.work()
    scores = plain_client.values(bootstrap, rig.topics.scores)
    assert [(each["id"], each["window"]) for each in scores] == [("2", 0), ("1", 1)]


@pytest.mark.parametrize("kind", ["GROUP", "TRANSACTIONAL_ID"])
def test_a_worker_that_lacks_an_acl_stops_and_says_so(site, kind):
    rig, become = site
    become("worker", without=kind)
    with pytest.raises(BrokerError, match=r"AuthorizationFailed.*lists the ACLs"):
        rig.work()


@pytest.fixture
def provider():
    """A token endpoint on loopback. Its tokens last `life_s`, and `granted` lists them."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            form = self.rfile.read(int(self.headers["Content-Length"]))
            user, secret = base64.b64decode(self.headers["Authorization"][6:]).decode().split(":")
            is_valid = (secret, form) == ("s3cret", b"grant_type=client_credentials&scope=kafka")
            self.send_response(200 if is_valid else 401)
            self.end_headers()
            if is_valid:
                server.granted.append(token(user, server.life_s))
                answer = {"access_token": server.granted[-1], "expires_in": server.life_s}
                self.wfile.write(json.dumps(answer).encode())

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.granted, server.life_s = [], 3
        server.login = {
            "token_url": f"http://127.0.0.1:{server.server_port}",
            "token_scope": "kafka",
        }
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()


def test_a_worker_outlives_its_tokens(site, broker, provider, stream):
    rig, become = site
    rig.configure(length="1s", idle_timeout="1h")
    become("worker", username=f"{stream}-worker-None", password="s3cret", **provider.login)

    async def scenario(running):
        for second in range(3):
            records = [*at(second), {"watermark": ORIGIN + second + 1}]
            plain_client.send(broker[0].bootstrap, rig.topics.edges, records)
            await rig.commits(running, lambda last, due=second: last.last_scored == due)
            await asyncio.sleep(3.5 * (second < 2))

    assert rig.work_during(scenario).scores == 3
    assert len(plain_client.values(broker[0].bootstrap, rig.topics.scores)) == 3
    assert len(provider.granted) >= 3


def test_a_servers_clients_outlive_their_tokens(site, provider, stream):
    rig, become = site
    provider.life_s = 8  # librdkafka looks at its token only once a second
    become("serve", username=f"{stream}-serve-None", password="s3cret", **provider.login)
    topic, values = rig.topics.decisions, []
    producer = NativeProducer(rig.cluster, ("from", b"here"), Packing())
    follower = TopicFollower(rig.cluster, [topic], {}, {}, ("from", b"there"))
    for value in (b"before", b"after"):
        producer.send([Record(topic, value, b"key")])
        until_s = time.monotonic() + 10
        while value not in values or (value == b"before" and time.monotonic() < until_s):
            values += [each for batch in follower.poll() for each in batch.values]
    follower.close()
    assert values == [b"before", b"after"]


def test_a_refused_secret_or_token_is_named(broker, provider, tmp_path, monkeypatch):
    monkeypatch.setattr("deftstream.streams.kafka.cluster._CONNECT_TIMEOUT_MS", 700)
    (tmp_path / "token").write_text(token("ana", -10))
    for login, cause in [
        (provider.login | {"username": "ana", "password": "wrong"}, "No token .* answered 401"),
        ({"token_file": str(tmp_path / "token")}, "did not take the token"),
    ]:
        with pytest.raises(BrokerError, match=cause):
            Cluster(broker[1], Security(sasl="OAUTHBEARER", **login)).count_partitions("any")
