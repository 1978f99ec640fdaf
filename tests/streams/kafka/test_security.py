"""Every client against a real broker that asks for certificates and passwords."""

import socket
from contextlib import ExitStack
from datetime import UTC, datetime

import pytest
import trustme
from confluent_kafka.admin import (
    AclBinding,
    AclOperation,
    AclPermissionType,
    AdminClient,
    ResourcePatternType,
    ResourceType,
    ScramCredentialInfo,
    ScramMechanism,
    UserScramCredentialUpsertion,
)
from cryptography.hazmat.primitives.serialization import (
    Encoding,
    NoEncryption,
    PrivateFormat,
    load_pem_private_key,
)

from deftstream.streams import BrokerError, Edge, Producer, ScoreConsumer, Security
from deftstream.streams.errors import ConfigError
from deftstream.streams.kafka import Cluster, declare_sharding
from deftstream.streams.local_kafka import LocalBroker
from deftstream.streams.records import Topics
from tests import plain_client
from tests.commands import QUICK
from tests.rig import Rig

pytestmark = pytest.mark.slow

PASSWORD = "correct horse battery staple"
LISTENERS = ("SSL", "SASL_SSL", "SASL_PLAINTEXT")
MODULES = "org.apache.kafka.common.security"


@pytest.fixture(scope="module")
def secure(kafka_jars, tmp_path_factory):
    """The address of each listener, and the folder of the keys."""
    folder, authority = tmp_path_factory.mktemp("secure"), trustme.CA()
    authority.cert_pem.write_to_path(folder / "ca.pem")
    trustme.CA().cert_pem.write_to_path(folder / "stranger.pem")
    for name, subject in (("client", "client.test"), ("broker", "127.0.0.1")):
        issued = authority.issue_cert(subject)
        key = load_pem_private_key(issued.private_key_pem.bytes(), None)
        pkcs8 = key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption())
        (folder / f"{name}.pem").write_bytes(pkcs8 + issued.cert_chain_pems[0].bytes())
    (folder / "password").write_text(f"{PASSWORD}\n")
    with ExitStack() as stack:
        servers = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in LISTENERS]
        at = {n: f"127.0.0.1:{s.getsockname()[1]}" for n, s in zip(LISTENERS, servers, strict=True)}

    listeners = ",".join(["PLAINTEXT://127.0.0.1:{port}", *(f"{n}://{a}" for n, a in at.items())])
    lines = [
        f"listeners={listeners},CONTROLLER://127.0.0.1:{{controller_port}}",
        f"advertised.listeners={listeners}",
        "listener.security.protocol.map=CONTROLLER:PLAINTEXT,"
        + ",".join(f"{name}:{name}" for name in ("PLAINTEXT", *LISTENERS)),
        *("ssl.keystore.type=PEM", f"ssl.keystore.location={folder}/broker.pem"),
        *("ssl.truststore.type=PEM", f"ssl.truststore.location={folder}/ca.pem"),
        "listener.name.ssl.ssl.client.auth=required",
        "authorizer.class.name=org.apache.kafka.metadata.authorizer.StandardAuthorizer",
        "allow.everyone.if.no.acl.found=true",
        "super.users=User:ANONYMOUS",
        "sasl.enabled.mechanisms=PLAIN,SCRAM-SHA-256,SCRAM-SHA-512",
    ]
    for name in ("sasl_ssl", "sasl_plaintext"):
        plain = f'{MODULES}.plain.PlainLoginModule required user_ana="{PASSWORD}";'
        lines.append(f"listener.name.{name}.plain.sasl.jaas.config={plain}")
        for bits in (256, 512):
            scram = f"{MODULES}.scram.ScramLoginModule required;"
            lines.append(f"listener.name.{name}.scram-sha-{bits}.sasl.jaas.config={scram}")
    broker = LocalBroker(folder / "kafka", "\n".join(lines))
    try:
        at["PLAINTEXT"] = broker.start()
        admin = AdminClient({"bootstrap.servers": at["PLAINTEXT"]})
        for mechanism in (ScramMechanism.SCRAM_SHA_256, ScramMechanism.SCRAM_SHA_512):
            user = UserScramCredentialUpsertion(
                "ana", ScramCredentialInfo(mechanism, 4096), PASSWORD.encode()
            )
            admin.alter_user_scram_credentials([user])["ana"].result()
        del admin
        yield at, folder
    finally:
        broker.stop()


def settings(folder, listener, sasl=""):
    chosen = {}
    if listener != "SASL_PLAINTEXT":
        chosen |= {"tls": True, "ca_file": f"{folder}/ca.pem"}
    if listener == "SSL":
        return chosen | {"cert_file": f"{folder}/client.pem"}
    return chosen | {"sasl": sasl, "username": "ana", "password_file": f"{folder}/password"}


@pytest.mark.parametrize(
    ("listener", "sasl"),
    [("SSL", ""), ("SASL_SSL", "PLAIN"), ("SASL_PLAINTEXT", "SCRAM-SHA-256")],
)
def test_replay_worker_and_users_clients(
    secure, stream, recording, model, tmp_path, listener, sasl
):
    at, folder = secure
    security = Security(**settings(folder, listener, sasl))
    rig = Rig(Cluster(at[listener], security), stream, recording, model, tmp_path)
    rig.replay(range(2))
    with Producer(at[listener], stream=stream, security=security) as producer:
        producer.send(Edge("mine", "a", "b", datetime(2024, 1, 3, tzinfo=UTC)))
        producer.watermark(datetime(2024, 1, 4, tzinfo=UTC))
    rig.work()
    with ScoreConsumer(
        at[listener], stream=stream, security=security, group="readers", follow=False
    ) as scores:
        ids = [each.id for each in scores]
    assert (len(ids), "mine" in ids) == (601, True)


@pytest.mark.parametrize("may_describe", [False, True])
def test_producer_that_may_only_write_edges(secure, stream, caplog, may_describe):
    at, folder = secure
    cluster, topics = Cluster(at["PLAINTEXT"]), Topics().of(stream)
    cluster.create_topics(topics, partitions=2)
    declare_sharding(cluster, topics.checkpoints, sharded=may_describe)
    grants = [
        (topics.edges, "ana", AclOperation.WRITE),
        (topics.checkpoints, "ana" if may_describe else "worker", AclOperation.DESCRIBE),
        (topics.scores, "worker", AclOperation.WRITE),
    ]
    acls = [
        AclBinding(
            restype=ResourceType.TOPIC,
            name=topic,
            resource_pattern_type=ResourcePatternType.LITERAL,
            principal=f"User:{user}",
            host="*",
            operation=operation,
            permission_type=AclPermissionType.ALLOW,
        )
        for topic, user, operation in grants
    ]
    admin = AdminClient({"bootstrap.servers": at["PLAINTEXT"]})
    for created in admin.create_acls(acls).values():
        created.result()

    security = Security(**settings(folder, "SASL_PLAINTEXT", "PLAIN"))
    as_ana = Cluster(at["SASL_PLAINTEXT"], security)
    with pytest.raises(BrokerError, match=f"{topics.scores} .*AUTHORIZATION_FAILED.*the ACLs"):
        for _ in range(100):  # until the last ACL is in force
            as_ana.count_partitions(topics.scores)

    caplog.clear()
    with Producer(at["SASL_PLAINTEXT"], stream=stream, security=security) as producer:
        if may_describe:
            with pytest.raises(ConfigError, match="is sharded"):
                producer.send(Edge("1", "a", "b", 0))
        else:
            producer.send(Edge("1", "a", "b", 0))
            assert [each for each in caplog.records if "in the clear" not in each.message] == []
    assert len(plain_client.values(at["PLAINTEXT"], topics.edges)) == (0 if may_describe else 1)


def test_commands_log_in_by_scram_and_leave_the_password_nowhere(secure, cli):
    at, folder = secure
    kafka = settings(folder, "SASL_SSL", "SCRAM-SHA-512") | {"bootstrap": at["SASL_SSL"]}
    kafka |= {"tls": "true", "password_file": "", "password": PASSWORD}
    cli.setenv(QUICK | {f"DEFTSTREAM_KAFKA__{key.upper()}": value for key, value in kafka.items()})
    results = [
        cli.run("train", "simulated", "--split", "6/3", "--promote"),
        cli.run("replay", "simulated", "--windows", ":2"),
        cli.run("worker", "--until-idle"),
        cli.run("tail", "windows", "--until-idle"),
    ]
    assert [each.code for each in results] == [0] * 4
    assert len(results[-1].out.splitlines()) == 2
    stored = [path.read_bytes() for path in cli.home.rglob("*") if path.is_file()]
    assert len(stored) > 10
    assert PASSWORD.encode() not in b"".join([*stored, repr(results).encode()])


@pytest.mark.parametrize(
    ("listener", "change", "message"),
    [
        ("SASL_SSL", {"password": "wrong-secret"}, "did not let ana in by PLAIN"),
        ("SASL_SSL", {"ca_file": "stranger.pem"}, "certificate is not trusted"),
        ("SSL", {"cert_file": ""}, "may want kafka.cert_file"),
        ("SSL", {"tls": False, "ca_file": "", "cert_file": ""}, "may want kafka.tls"),
        ("SASL_PLAINTEXT", {"tls": True}, "TLS handshake failed"),
    ],
)
def test_error_names_its_cause(secure, monkeypatch, listener, change, message):
    at, folder = secure
    monkeypatch.setattr("deftstream.streams.kafka.cluster._CONNECT_TIMEOUT_MS", 700)
    monkeypatch.chdir(folder)
    with pytest.raises(BrokerError, match=message) as caught:
        Producer(at[listener], security=Security(**settings(folder, listener, "PLAIN") | change))
    assert "wrong-secret" not in str(caught.getrepr(chain=True, style="native"))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"tls": True, "ca_file": "absent.pem"}, "kafka.ca_file cannot be loaded: No such file"),
        ({"sasl": "PLAIN", "username": "ana"}, "SASL needs a password"),
        ({"sasl": "PLAIN", "username": "ana", "password_file": "absent"}, "password_file cannot"),
    ],
)
def test_missing_secret_is_named(options, message):
    with pytest.raises(ConfigError, match=message):
        Security(**options).librdkafka_options()


def test_password_is_not_in_the_repr():
    assert PASSWORD not in repr(Cluster("a:1", Security(password=PASSWORD)))
