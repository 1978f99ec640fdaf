"""Avro, Protobuf and JSON Schema, as Confluent's serialisers write them, with a real registry."""

import base64
import json
import ssl
from datetime import UTC, datetime
from decimal import Decimal
from uuid import UUID

import pytest
import trustme
from confluent_kafka.schema_registry import Schema, SchemaReference, SchemaRegistryClient
from confluent_kafka.schema_registry.avro import AvroSerializer
from confluent_kafka.schema_registry.json_schema import JSONSerializer
from confluent_kafka.schema_registry.protobuf import ProtobufSerializer
from confluent_kafka.serialization import MessageField, SerializationContext
from google.protobuf import json_format, message_factory

from deftstream.pipeline.sources import decoder_for
from deftstream.streams.errors import SchemaRegistryError
from deftstream.streams.ingest.schema_registry import file_descriptor
from deftstream.streams.records import Batch, Envelope
from tests.schema_registry import gate
from tests.support import batch, config_of, edge

WHEN, TICKS = datetime(2024, 3, 25, 16, 5, tzinfo=UTC), 1_711_382_700_000_000
MAPPING = {"id": "ref", "src": "payer.id", "dst": "shop", "time": "at", "amount": "total"}
DECIMAL = {"type": "bytes", "logicalType": "decimal", "precision": 12, "scale": 2}
REF = UUID(int=7)


def record(name, **fields):
    listed = [{"name": key, "type": kind} for key, kind in fields.items()]
    return json.dumps({"type": "record", "name": name, "namespace": "bank", "fields": listed})


@pytest.fixture
def client(schema_registry):
    return SchemaRegistryClient({"url": schema_registry})


@pytest.fixture
def context(stream):
    return SerializationContext(stream, MessageField.VALUE)


def decode(url, messages, mapping=MAPPING, **settings):
    config = config_of(schema_registry={"url": url, **settings}, edges={"message": mapping})
    decoded = decoder_for(config).decode(
        "edges", messages if isinstance(messages, Batch) else batch(messages)
    )
    rows = decoded.rows.select(["id", "src", "dst", "time", "amount"]).to_pylist()
    return [tuple(row.values()) for row in rows], decoded.rejected


def test_avro_with_logical_types_unions_references_and_a_change_of_schema(
    schema_registry, client, context, stream
):
    client.register_schema(
        f"{stream}-party", Schema(record("Party", id=["long", "string"]), "AVRO")
    )
    first = Schema(
        record(
            "Payment",
            ref={"type": "string", "logicalType": "uuid"},
            payer="bank.Party",
            shop="string",
            at={"type": "long", "logicalType": "timestamp-millis"},
            total=["null", DECIMAL],
        ),
        "AVRO",
        [SchemaReference("bank.Party", f"{stream}-party", 1)],
    )
    second = record(
        "Payment",
        note={"type": "map", "values": "string"},
        total="double",
        ref="long",
        at={"type": "long", "logicalType": "local-timestamp-micros"},
        shop={"type": "enum", "name": "Shop", "symbols": ["web"]},
        payer=json.loads(record("Party", id="string")),
    )
    old, new = AvroSerializer(client, first), AvroSerializer(client, second)
    payment = {
        "ref": REF,
        "payer": {"id": 42},
        "shop": "web",
        "at": WHEN,
        "total": Decimal("12.50"),
    }
    later = {
        "ref": 8,
        "payer": {"id": "a"},
        "at": WHEN.replace(tzinfo=None),
        "total": 3,
        "note": {},
    }
    good = old(payment, context)
    messages = [good, new(payment | later, context), old(payment | {"total": None}, context)]
    bad = [good[:-3], good + b"\0", b"\0\x7f\xff\xff\xff" + good[5:]]
    rows, rejected = decode(schema_registry, [*messages, *bad, {"watermark": 5}])
    assert rows == [
        (str(REF), "42", "web", TICKS, 12.5),
        ("8", "a", "web", TICKS, 3),
        (str(REF), "42", "web", TICKS, None),
    ]
    assert [each.reason for each in rejected] == ["invalid_encoding"] * 2 + ["unknown_schema"]


def test_json_schema_and_a_key_in_avro(schema_registry, client, context, stream):
    value = JSONSerializer(
        json.dumps(
            {
                "$schema": "http://json-schema.org/draft-07/schema#",
                "title": "Payment",
                "type": "object",
            }
        ),
        client,
    )(edge("1", 5), context)
    key = AvroSerializer(client, '"string"')(
        "alice", SerializationContext(stream, MessageField.KEY)
    )
    messages = Batch("t", 0, [0], [value], [Envelope(key)])
    assert decode(schema_registry, messages, {"src": "$key"})[0] == [
        ("1", "alice", "b", 5_000_000, None)
    ]
    assert decode(schema_registry, [value], {})[0] == [("1", "a", "b", 5_000_000, None)]


PARTY = 'syntax = "proto3"; package bank; message Party { int64 id = 1; }'
PAYMENT = """syntax = "proto3"; package bank;
import "party.proto"; import "google/protobuf/timestamp.proto"; import "google/type/money.proto";
message Other { string text = 1; }
message Events {
  message Payment {
    string ref = 1; Party payer = 2; oneof payee { string shop = 3; string atm = 6; }
    google.protobuf.Timestamp at = 4; google.type.Money total = 5;
  }
}"""


def test_protobuf_with_a_reference_and_a_nested_message(schema_registry, client, context, stream):
    client.register_schema(f"{stream}-party", Schema(PARTY, "PROTOBUF"))
    references = [SchemaReference("party.proto", f"{stream}-party", 1)]
    client.register_schema(f"{stream}-value", Schema(PAYMENT, "PROTOBUF", references))
    pool = file_descriptor(PAYMENT, {"party.proto": PARTY}).pool
    kind = message_factory.GetMessageClass(pool.FindMessageTypeByName("bank.Events.Payment"))
    # The serialiser looks a schema up by its descriptor, and this registry knows only its text.
    stored = {"party.proto": f"{stream}-party"}
    client.lookup_schema = lambda name, *_, **__: client.get_latest_version(stored.get(name, name))
    options = {"auto.register.schemas": False, "use.deprecated.format": False}
    total = {"currency_code": "EUR", "units": 12, "nanos": 500_000_000}
    payment = {
        "ref": "t",
        "payer": {"id": 0},
        "shop": "web",
        "at": WHEN.isoformat(),
        "total": total,
    }
    good = ProtobufSerializer(kind, client, options)(
        json_format.ParseDict(payment, kind()), context
    )
    rows, rejected = decode(schema_registry, [good, good[:-2], good[:5] + b"\x02\x08" + good[8:]])
    assert rows == [("t", "0", "web", TICKS, 12.5)]
    assert [each.reason for each in rejected] == ["invalid_encoding"] * 2


def test_avro_union_of_references(schema_registry, client, stream):
    edge_schema = record("Edge", id="string", src="string", dst="string", time="long")
    kinds = {"bank.Ping": record("Ping", at="long"), "bank.Edge": edge_schema}
    for name, schema in kinds.items():
        client.register_schema(f"{stream}-{name}", Schema(schema, "AVRO"))
    references = [SchemaReference(name, f"{stream}-{name}", 1) for name in kinds]
    id = client.register_schema(stream, Schema(json.dumps(list(kinds)), "AVRO", references))
    messages = [id.to_bytes(5) + b"\x02\x021\x02a\x02b\x0a", id.to_bytes(5) + b"\x00\x02"]
    rows, rejected = decode(schema_registry, messages, {})
    assert rows == [("1", "a", "b", 5_000_000, None)]
    assert [each.reason for each in rejected] == ["missing_field"]


def test_protobuf_with_a_map_as_java_registers_it(schema_registry, client, stream):
    schema = """syntax = "proto3"; message Edge {
        string id = 1; string dst = 2; int32 time = 3; repeated .Edge.TagsEntry tags = 4;
        message TagsEntry { option map_entry = true; string key = 1; string value = 2; }
    }"""
    id = client.register_schema(stream, Schema(schema, "PROTOBUF"))
    message = id.to_bytes(5) + b'\0\n\x011\x12\x01b\x18\x05"\x06\n\x01k\x12\x01a'
    assert decode(schema_registry, [message], {"src": "tags.k"}) == (
        [("1", "a", "b", 5_000_000, None)],
        [],
    )


@pytest.fixture
def payment(client, context):
    schema = record("Edge", id="string", src="string", dst="string", time="long")
    return AvroSerializer(client, schema)(edge("1", 5), context)


@pytest.mark.parametrize("status", [200, 401, 403, 404, 429, 500, 503])
def test_a_registry_that_fails_gets_no_record_rejected(schema_registry, payment, status):
    failing = [status]
    with gate(schema_registry, lambda _: failing and failing.pop()) as url:
        cause = "is not JSON" if status == 200 else f"HTTP {status}"
        with pytest.raises(SchemaRegistryError, match=cause):
            decode(url, [payment], {})
        assert decode(url, [payment], {}) == ([("1", "a", "b", 5_000_000, None)], [])
    assert len(decode(f"{url},{schema_registry}", [payment], {})[0]) == 1


def test_tls_client_certificates_passwords_and_tokens(schema_registry, payment, tmp_path):
    authority, tls = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("127.0.0.1").configure_cert(tls)
    authority.configure_trust(tls)
    tls.verify_mode = ssl.CERT_REQUIRED
    files = {name: str(tmp_path / name) for name in ("ca_file", "cert_file")}
    authority.cert_pem.write_to_path(files["ca_file"])
    authority.issue_cert("client").private_key_and_cert_chain_pem.write_to_path(files["cert_file"])
    (secret := tmp_path / "secret").write_text("s3cret\n")
    accepted = ("Bearer s3cret", f"Basic {base64.b64encode(b'key:s3cret').decode()}")
    with gate(
        schema_registry, lambda r: r.headers["authorization"] not in accepted and 401, tls
    ) as url:
        for sign_in in (
            {"username": "key", "password_file": str(secret)},
            {"token_file": str(secret)},
        ):
            assert len(decode(url, [payment], {}, **files, **sign_in)[0]) == 1
        for settings, cause in (
            ({}, "CERTIFICATE_VERIFY_FAILED"),
            ({"ca_file": files["ca_file"], "token_file": str(secret)}, "Error"),
            (files | {"username": "key", "password": "wrong-one"}, "HTTP 401"),
        ):
            with pytest.raises(SchemaRegistryError, match=cause) as refusal:
                decode(url, [payment], {}, **settings)
            assert "wrong-one" not in str(refusal.value)
