"""Protobuf schemas in each form that registries give, and messages with no whole JSON form."""

import base64

import pytest
from google.protobuf import message_factory, text_format
from google.protobuf.descriptor_pb2 import FileDescriptorProto

from deftstream.streams.ingest.schema_registry import file_descriptor, protobuf_reader
from deftstream.streams.ingest.values import unwrapped
from deftstream.streams.records import InvalidRecord

EVENTS = """syntax = "proto3"; package bank; message Events { %s
    message Refund { string payee = 1; string payer = 2; }
    message Payment { string payer = 1; string payee = 2; map<string, int32> counts = 3; }
}"""
IMPLIED = EVENTS % "map<string, string> tags = 1;"
DECLARED = EVENTS % (
    "repeated TagsEntry tags = 1;"
    "message TagsEntry { option map_entry = true; string key = 1; string value = 2; }"
)
TWO_TEXTS, REFUND = b"\n\x01a\x12\x01b", {"payee": "a", "payer": "b"}
PAYMENT = {"payer": "a", "payee": "b", "counts": {}}


def serialised(schema, **references):
    return base64.b64encode(file_descriptor(schema, references).serialized_pb).decode()


def nested(index):
    return bytes([4, 0, 2 * index])


@pytest.mark.parametrize("form", [str, serialised])
def test_indexes_count_the_messages_that_the_registered_schema_declares(form):
    for registered, first in ((IMPLIED, 0), (DECLARED, 1)):
        read = protobuf_reader(form(registered), {}, registered)
        assert read(nested(first) + TWO_TEXTS) == REFUND
        assert read(nested(first + 1) + TWO_TEXTS) == PAYMENT
        assert read(b"\0\n\x06" + TWO_TEXTS) == {"tags": {"a": "b"}}
        with pytest.raises(InvalidRecord, match=r"no message at the indexes \[0, 3\]"):
            read(nested(3) + TWO_TEXTS)


def test_the_other_counting_holds_where_only_it_fits():
    assert protobuf_reader(IMPLIED, {}, IMPLIED)(nested(2) + TWO_TEXTS) == PAYMENT
    read = protobuf_reader(DECLARED, {}, DECLARED)
    assert read(nested(0) + TWO_TEXTS) == REFUND
    with_counts = TWO_TEXTS + b"\x1a\x05\n\x01k\x10\x07"
    assert read(nested(1) + with_counts) == PAYMENT | {"counts": {"k": 7}}


def test_confluents_descriptors_leave_names_unresolved():
    text = """name: "default" syntax: "proto3" package: "bank"
        dependency: "google/protobuf/timestamp.proto"
        message_type {
          name: "P"
          field { name: "at" number: 1 type_name: "google.protobuf.Timestamp" }
          field { name: "tags" number: 2 label: LABEL_REPEATED type_name: "tagsEntry" }
          field { name: "kind" number: 3 type_name: "Kind" }
          nested_type {
            name: "tagsEntry" options { map_entry: true }
            field { name: "key" number: 1 type: TYPE_STRING }
            field { name: "value" number: 2 type: TYPE_STRING }
          }
        }
        enum_type { name: "Kind" value { name: "CARD" number: 0 } }"""
    file = text_format.Parse(text, FileDescriptorProto())
    read = protobuf_reader(base64.b64encode(file.SerializeToString()).decode(), {}, "")
    expected = {"at": "1970-01-01T00:00:05Z", "tags": {"a": "b"}, "kind": "CARD"}
    assert read(b"\0\n\x02\x08\x05\x12\x06" + TWO_TEXTS) == expected


def test_a_part_with_no_json_form_leaves_the_rest_whole():
    imports = ["any", "timestamp", "duration", "field_mask", "struct", "wrappers"]
    schema = f"""syntax = "proto3"; package google.protobuf.test;
        {"".join(f'import "google/protobuf/{name}.proto";' for name in imports)}
        message P {{
          Timestamp at = 1; Any known = 2; repeated Any unknown = 3; map<string, Timestamp> end = 4;
          Duration long = 5; FieldMask mask = 6; Struct more = 7;
        }}"""
    kind = message_factory.GetMessageClass(file_descriptor(schema, {}).message_types_by_name["P"])
    message = kind(
        at={"seconds": 5},
        known={"type_url": "x/google.protobuf.StringValue", "value": b"\n\x01a"},
        unknown=[
            {"type_url": "x/bank.Secret", "value": b"\x08\x01"},
            {"type_url": "x/google.protobuf.StringValue", "value": b"\xff"},
        ],
        long={"seconds": 2**62},
        mask={"paths": ["camelCase"]},
    )
    message.end["card"].seconds = 253_402_300_800
    message.more.update({"risk": float("inf"), "device": "d1"})
    read = protobuf_reader(schema, {}, schema)(b"\0" + message.SerializeToString())
    assert (read["at"], read["known"]["value"]) == ("1970-01-01T00:00:05Z", "a")
    assert read["more"] == {"risk": float("inf"), "device": "d1"}
    assert read["unknown"][0] == {"type_url": "x/bank.Secret", "value": "CAE="}
    assert unwrapped(read["end"]["card"]) == {"seconds": "253402300800", "nanos": 0}  # no time


@pytest.mark.parametrize("folder", ["type", "types"])
def test_confluents_own_types_need_no_reference(folder):
    schema = f"""syntax = "proto3"; import "confluent/meta.proto";
        import "confluent/{folder}/decimal.proto";
        message P {{
          confluent.type.Decimal total = 1 [(confluent.field_meta) = {{doc: "In euros"}}];
        }}"""
    for form in (schema, serialised(schema)):
        read = protobuf_reader(form, {}, schema)(b"\0\n\x06\n\x02\x04\xe2\x18\x02")
        assert read == {"total": {"value": "BOI=", "precision": 0, "scale": 2}}


def test_references_may_be_in_either_form_and_bad_schemas_are_named():
    party = 'syntax = "proto3"; message Party { string id = 1; }'
    schema = 'syntax = "proto3"; import "party.proto"; message P { Party payer = 1; }'
    whole = serialised(schema, **{"party.proto": party})
    for root, reference in ((schema, serialised(party)), (whole, party)):
        read = protobuf_reader(root, {"party.proto": reference}, root)
        assert read(b"\0\n\x03\n\x01a") == {"payer": {"id": "a"}}
    for bad, references, cause in (
        ("message {", {}, "Expected message name"),
        (party, {"../../x.proto": party}, "no relative path"),
        (whole, {}, "party.proto, which is not among its references"),
    ):
        with pytest.raises(ValueError, match=cause):
            protobuf_reader(bad, references, bad)
