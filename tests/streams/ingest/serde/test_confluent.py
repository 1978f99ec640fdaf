"""What only Confluent's registry has: contexts, descriptors, GUIDs, and its cloud's headers."""

import base64
import json
from contextlib import closing, contextmanager
from urllib.parse import parse_qsl, urlsplit
from uuid import UUID

import pytest
from kafka.record.memory_records import MemoryRecordsBuilder

from deftstream.streams.errors import SchemaRegistryError
from deftstream.streams.ingest.schema_registry import client, protobuf
from deftstream.streams.kafka import TopicFollower, newest, read_fetch
from deftstream.streams.records import Batch, Envelope, Topics
from tests.schema_registry import loopback_server
from tests.streams.ingest.serde.test_registry import decode, record

EDGE = record("Edge", id="string", src="string", dst="string", time="long")
REVERSED = record("Edge", id="string", dst="string", src="string", time="long")
FRAME, DATA, ROW = (1).to_bytes(5), b"\x021\x02a\x02b\x0a", ("1", "a", "b", 5_000_000, None)


@pytest.fixture(autouse=True)
def no_replica_lag(monkeypatch):
    monkeypatch.setattr(client, "_REPLICA_LAG_S", 0)


@contextmanager
def registry(answers, is_let_in=lambda headers: True):
    """Answers from a table by the path and any `subject` or `format`, or with "no such schema"."""

    def answer(request, _):
        url = urlsplit(request.path)
        asked = [value for name, value in parse_qsl(url.query) if name in ("subject", "format")]
        if not is_let_in(request.headers):
            return 401, b'{"error_code": 401, "message": "Unauthorized"}'
        if (found := answers.get((url.path, *asked))) is None:
            code = 40403 if url.path.startswith("/schemas/ids/") else 404
            return 404, json.dumps({"error_code": code, "message": "Not found"}).encode()
        return 200, json.dumps(found).encode()

    with loopback_server(answer) as url:
        yield url


def on(topic, value, key=None):
    return Batch(topic, 0, [0], [value], [Envelope(key)])


def test_an_id_means_the_schema_of_its_subjects_context():
    answers = {
        ("/schemas/ids/1",): {"schema": REVERSED},
        ("/schemas/ids/1", "mirrored-value"): {"schema": EDGE},
        ("/schemas/ids/1", "mirrored-key"): {"schema": '"string"'},
    }
    with registry(answers) as url:
        assert decode(url, on("mirrored", FRAME + DATA), {}) == ([ROW], [])
        keyed = on("mirrored", FRAME + DATA, FRAME + b"\x02k")
        assert decode(url, keyed, {"src": "$key"})[0] == [("1", "k", *ROW[2:])]
        # This topic's subjects are named after its records.
        assert decode(url, on("other", FRAME + DATA), {})[0] == [("1", "b", "a", *ROW[3:])]


def test_confluent_clouds_token_goes_with_its_cluster_and_pool(tmp_path):
    (token := tmp_path / "token").write_text("old")
    wanted = {
        "Authorization": "Bearer new",
        "target-sr-cluster": "lsrc-1",
        "Confluent-Identity-Pool-Id": "pool-1",
    }
    cloud = {"token_file": str(token), "logical_cluster": "lsrc-1", "identity_pool": "pool-1"}
    with registry(
        {("/schemas/ids/1",): {"schema": EDGE}},
        lambda headers: all(headers[name] == value for name, value in wanted.items()),
    ) as url:
        with pytest.raises(SchemaRegistryError, match="HTTP 401: Unauthorized"):
            decode(url, [FRAME + DATA], {}, **cloud)
        token.write_text("new\n")
        assert decode(url, [FRAME + DATA], {}, **cloud) == ([ROW], [])
        with pytest.raises(SchemaRegistryError, match="logical_cluster and identity_pool"):
            decode(url, [FRAME + DATA], {}, token_file=str(token))


def test_protobuf_comes_serialised_and_needs_no_compiler(monkeypatch):
    party = 'syntax = "proto3"; message Party { map<string, string> ids = 1; }'
    text = """syntax = "proto3"; import "party.proto";
        message Edge { string id = 1; Party payer = 2; string dst = 3; int32 time = 4; }"""
    file = protobuf.file_descriptor(text, {"party.proto": party})
    root, imported = (
        {"schemaType": "PROTOBUF", "schema": base64.b64encode(each.serialized_pb).decode()}
        for each in (file, file.dependencies[0])
    )
    root["references"] = [{"name": "party.proto", "subject": "party", "version": 1}]
    answers = {
        ("/schemas/ids/1", "t-value"): root | {"schema": text},
        ("/schemas/ids/1", "t-value", "serialized"): root,
        ("/subjects/party/versions/1", "serialized"): imported,
    }
    monkeypatch.delattr(protobuf, "_compile")
    message = FRAME + b"\0\n\x011\x12\x08\n\x06\n\x01k\x12\x01a\x1a\x01b \x05"
    with registry(answers) as url:
        assert decode(url, on("t", message), {"src": "payer.ids.k"}) == ([ROW], [])


def test_a_schemas_guid_may_be_in_a_header(cluster, stream):
    cluster.create_topics(topics := Topics().of(stream), 1)
    value, key, unknown = (b"\1" + UUID(int=n).bytes for n in range(3))
    headers = [("trace", b"x"), ("__key_schema_id", key), ("__value_schema_id", value)]
    messages = [
        (DATA, b"\x02a", headers),
        (FRAME + DATA, b"a", []),
        (DATA, b"a", [("__value_schema_id", unknown)]),
    ]
    fetch = MemoryRecordsBuilder(2, 0, 10_000)
    producer = cluster.producer({})
    for data, account, each in messages:
        producer.produce(topics.edges, data, account, 0, headers=each)
        fetch.append(0, account, data, each)
    assert producer.flush(30) == 0
    fetch.close()
    batches = [
        read_fetch("t", 0, bytes(fetch.buffer()), 0, [])[0],
        *newest(cluster, topics.edges, 9),
    ]
    with closing(TopicFollower(cluster, [topics.edges], {}, {}, ("", b""))) as follower:
        while follower.behind:
            batches += follower.poll()
    answers = {
        ("/schemas/ids/1",): {"schema": EDGE},
        (f"/schemas/guids/{UUID(int=0)}",): {"schema": EDGE},
        (f"/schemas/guids/{UUID(int=1)}",): {"schema": '"string"'},
    }
    with registry(answers) as url:
        decoded = [decode(url, each, {"src": "$key"}) for each in batches]
    assert [row for rows, _ in decoded for row in rows] == [ROW] * 6
    assert [each.reason for _, rejected in decoded for each in rejected] == ["unknown_schema"] * 3


@pytest.mark.parametrize("frame", [FRAME, b"\1" * 17])
def test_an_answer_that_is_no_registrys_rejects_nothing(frame):
    for status, body in ((200, b"{}"), (200, b"[]"), (404, b'{"error_code": 404}'), (302, b"")):
        with (
            loopback_server(lambda *_, found=(status, body): found) as url,
            pytest.raises(SchemaRegistryError, match="cannot be used to fetch schema"),
        ):
            decode(url, [frame + DATA], {})
