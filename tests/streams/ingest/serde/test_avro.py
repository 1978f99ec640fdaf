"""Avro schemas and values that registries and Java's clients take, and fastavro alone does not."""

import json
from decimal import Decimal
from io import BytesIO

import pytest
from fastavro import schemaless_writer

from deftstream.streams.ingest.schema_registry import avro_reader
from deftstream.streams.ingest.serde import Decoder, Deserializer, FieldMapping
from tests.support import batch

TICKS = 1_711_382_700_000_000
MILLIS = {"type": "long", "logicalType": "timestamp-millis"}
EDGE = [
    *({"name": name, "type": "string"} for name in ("id", "src", "dst")),
    {"name": "time", "type": MILLIS},
]


def written(schema, value):
    schemaless_writer(data := BytesIO(), schema, value)
    return data.getvalue()


def record(name, *fields, **more):
    return {"type": "record", "name": name, "fields": list(fields), **more}


def logical(kind, name, /, **more):
    return {"type": kind, "logicalType": name, **more}


class OneSchema:
    def __init__(self, schema):
        self._read = avro_reader(json.dumps(schema), {})

    def reader(self, *_):
        return self._read


def decode_with(extra, data, **mapping):
    """Decodes an edge that ends in the field `x`, given that field's declaration and its bytes."""
    edge = {"id": "1", "src": "a", "dst": "b", "time": TICKS // 1_000}
    message = (1).to_bytes(5) + written(record("Edge", *EDGE), edge) + data
    deserializer = Deserializer(OneSchema(record("Edge", *EDGE, {"name": "x", **extra})))
    decoder = Decoder(mapping=FieldMapping(**mapping), deserializer=deserializer)
    decoded = decoder.decode("edges", batch([message]))
    assert json.loads(deserializer.as_json(message))["id"] == "1"
    return decoded.rows.to_pylist(), decoded.rejected


UNFIT_VALUES = [
    (MILLIS, written("long", 253_402_300_800_000)),
    (MILLIS, written("long", 2**63 - 1)),
    (["null", logical("long", "timestamp-micros")], b"\x02" + written("long", -(2**63))),
    (logical("long", "local-timestamp-millis"), written("long", 2**62)),
    (logical("int", "date"), written("int", 2**31 - 1)),
    (logical("int", "time-millis"), written("int", 86_400_000)),
    (logical("long", "time-micros"), written("long", -1)),
    (logical("bytes", "decimal", precision=4, scale="two"), written("bytes", b"\x01")),
    (logical("bytes", "decimal", precision=400), written("bytes", b"\x01" * 100)),
    (logical("fixed", "duration", name="D", size=12), b"\xff" * 12),
    ("string", written("bytes", b"M\xfcller")),
    ({"type": "array", "items": MILLIS}, b"\x02" + written("long", 2**62) + b"\0"),
    ({"type": "map", "values": "int"}, b"\x02\x02\xfc\x02\0"),
]


@pytest.mark.parametrize(("kind", "data"), UNFIT_VALUES)
def test_a_value_that_its_type_cannot_hold_matters_only_where_it_is_mapped(kind, data):
    [row], rejected = decode_with({"type": kind}, data)
    assert (row["id"], row["time"], rejected) == ("1", TICKS, [])
    for field in ("time", "amount", "src"):
        rows, [rejected] = decode_with({"type": kind}, data, **{field: "x"})
        assert (rows, rejected.reason) == ([], "invalid_field")


@pytest.mark.parametrize(
    ("text", "id"),
    [("A" * 32, "aaaaaaaa-aaaa-aaaa-aaaa-aaaaaaaaaaaa"), ("tx-7", "tx-7"), ("", None)],
)
def test_a_uuid_that_is_none_stays_text(text, id):
    extra, data = {"type": logical("string", "uuid")}, written("string", text)
    assert len(decode_with(extra, data)[0]) == 1
    assert [row["id"] for row in decode_with(extra, data, id="x")[0]] == [id] * bool(id)


@pytest.mark.parametrize(
    "declared",
    [{"scale": 2}, {"scale": "2", "precision": "9"}, {"scale": 2, "precision": 1}],
)
def test_a_decimal_needs_only_its_scale_and_is_never_rounded(declared):
    digits = (-123_456).to_bytes(3, signed=True)
    for kind, data in (
        (logical("bytes", "decimal", **declared), written("bytes", digits)),
        (logical("fixed", "decimal", name="Money", size=3, **declared), digits),
    ):
        assert avro_reader(json.dumps(kind), {})(data) == Decimal("-1234.56")
        assert decode_with({"type": kind}, data, amount="x")[0][0]["amount"] == -1234.56


@pytest.mark.parametrize(
    ("extra", "data"),
    [
        ({"type": "string", "default": None}, b"\x02c"),
        ({"type": "long", "default": "0"}, b"\x02"),
        ({"type": ["null", "string"], "default": 5}, b"\0"),
        ({"type": {"type": "double"}, "default": 0}, bytes(8)),
        ({"type": {"type": "array", "items": "int"}, "default": None}, b"\0"),
        ({"type": {"type": "enum", "name": "E", "symbols": ["A"], "default": "B"}}, b"\0"),
        ({"type": "int", "aliases": "y"}, b"\0"),
        ({"type": {"type": ["null", "int"]}}, b"\0"),
        ({"type": ["null", {"type": "Edge"}]}, b"\0"),
    ],
)
def test_what_does_not_shape_the_bytes_may_be_sloppy(extra, data):
    rows, rejected = decode_with(extra, data)
    assert (len(rows), rejected) == (1, [])


def test_names_resolve_as_in_java():
    kind = {"type": "enum", "name": "Kind", "symbols": ["KARTE", "ÜBERWEISUNG"]}
    inner = record("other.Kind", {"name": "again", "type": ["null", "Kind"]})
    fields = [{"name": "a", "type": "Kind"}, {"name": "b", "type": inner}]
    references = {"Kind": json.dumps(kind), "p": json.dumps(record("P", *fields, namespace="bank"))}
    read = avro_reader('["null", "bank.P"]', references)
    assert read(b"\x02\x02\x02\0") == {"a": "ÜBERWEISUNG", "b": {"again": {"again": None}}}
    with pytest.raises(ValueError, match=r"UnknownType: bank\.Q"):
        avro_reader('["bank.Q"]', references)
