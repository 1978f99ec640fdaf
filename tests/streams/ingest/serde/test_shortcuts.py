"""The shortcuts for whole columns must never disagree with the rules for single values."""

import itertools
from copy import deepcopy
from zoneinfo import ZoneInfo

import msgspec
import pytest
from hypothesis import given, settings, strategies as st

from deftstream.streams.ingest.serde import (
    Conventions,
    Decoder,
    FieldMapping,
    FieldPath,
    decode_jointly,
    field_reader,
)
from deftstream.streams.ingest.values import Parser
from deftstream.streams.records import FeatureNames, TimeAxis, ValueColumn
from tests.support import batch, edge

NAMES, LATEST = FeatureNames(("fee", "a.b"), ("channel",), ("device", "ip")), 2 * 10**15
NESTED = FieldMapping(
    id="payment.id",
    src="payer.id",
    src_prefix="customer:",
    amount="payment.minor",
    amount_scale=100,
    features={"channel": "payment.via.kind"},
    links={"device": "payer.device"},
)

odd = st.sampled_from(
    [
        None,
        True,
        "",
        "7.5",
        "é" * 300,
        "x" * 505,
        "x" * 513,
        10**600,
        1e29,
        1e31,
        [1],
        {"id": 1},
        "1,234",
        -0.0,
        "2024-01-01T10",
        20240131160500,
        "1.1E+15",
    ]
)
ids = st.sampled_from(["a", 'q"\n', "é", 7, -(2**70), "0xAb", "7.0", "NULL", "A@b.cd"])
numbers = st.integers(-9, 9) | st.floats(-1e9, 1e9) | st.none()
times = (
    st.integers(-(10**11), 3 * 10**9)
    | st.floats(-1e11, 3e9)
    | st.sampled_from(["2024-01-01T00:00:00.1234567+01:00", "2024-03-31T02:30:00"])
    | st.sampled_from(
        ["0001-01-01T00:00:00.000001Z", "2024-02-30T00:00:00Z", "2999-01-01 00:00:00Z"]
    )
)


def objects(required, **optional):
    """Mostly right, so that there are many with a single fault."""

    def mostly(right):
        return st.integers(0, 11).flatmap(lambda n: right if n else odd)

    return st.fixed_dictionaries(
        {name: mostly(each) for name, each in required.items()},
        optional={name: mostly(each) for name, each in optional.items()},
    )


features = objects({}, fee=numbers, channel=ids, **{"a.b": numbers})
messages = objects(
    {"id": ids, "src": ids, "dst": ids, "time": times, "kind": st.just("edge"), "known_at": times}
    | {"payer": objects({"id": ids}, device=ids), "label": st.sampled_from([0, 1, None])}
    | {"payment": objects({"id": ids}, minor=numbers, via=objects({}, kind=ids))},
    amount=numbers,
    features=features,
    links=objects({}, device=ids, ip=ids | st.sampled_from([7.0, " 7.0", "N/A"])),
    watermark=st.none(),
    hold=st.booleans(),
)
strays = st.sampled_from([None, b"", b"{} {}", b"\xff", b"[" * 999, {"watermark": 5}])


decoders = pytest.mark.parametrize(
    ("kind", "decoder"),
    [
        ("edges", Decoder(TimeAxis(), NAMES)),
        ("edges", Decoder(TimeAxis("ms", ZoneInfo("Europe/Paris")), NAMES, mapping=NESTED)),
        ("edges", Decoder(TimeAxis("auto"), NAMES, conventions=Conventions(normalise_ids=True))),
        ("labels", Decoder()),
    ],
    ids=["ours", "nested", "normalised", "labels"],
)


@pytest.fixture(autouse=True, params=[0, 10**9], ids=["arrow", "msgspec"], scope="module")
def _either_reader(request):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(field_reader, "_FEW_MESSAGES", request.param)
        yield


def one_by_one(kind, decoder, messages):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(decoder.forms[kind].reader, "_parse", None)
        patch.setattr(Parser, "parse_column", Parser._parse_each)
        return decoder.decode(kind, messages, LATEST)


@decoders
@settings(derandomize=True, deadline=None, max_examples=120)
@given(st.lists(messages, max_size=6), st.lists(strays, max_size=2))
def test_columns_agree_with_one_by_one(kind, decoder, records, others):
    mixed = batch(records[:2] + others + records[2:], partition=3, first=10)
    assert decoder.decode(kind, mixed, LATEST) == one_by_one(kind, decoder, mixed)


USUAL = edge("1", "2024-01-01T00:00:00Z", amount=2.5, kind="edge", label=1) | {
    "known_at": 1_700_000_000,
    "payer": {"id": 7, "device": "d"},
    "payment": {"id": "p", "minor": 250, "via": {"kind": "web"}},
    "features": {"fee": 1, "channel": "web"},
    "links": {"device": "d"},
}
PLACES = [*USUAL, "payer.id", "payment.minor", "payment.via", "features.fee", "features.channel"]
PLACES += ["links.ip", "schema", "unused"]


def usual_but(place, value):
    record = deepcopy(USUAL)
    FieldPath.of(place).put(record, value)
    return record


def usual_with(member):
    return msgspec.json.encode(USUAL)[:-1] + b"," + member + b"}"


def by_arrow(kind, decoder, records):
    return decoder.forms[kind].reader._columns.read(ValueColumn.of(batch(records).values))


@decoders
@settings(derandomize=True, deadline=None, max_examples=100)
@given(st.sampled_from(PLACES), odd | ids | numbers | times, st.booleans())
def test_messages_alike_but_for_one_field_agree_with_one_by_one(
    kind, decoder, place, value, comes_first
):
    different = [usual_but(place, value)] * 9
    mixed = batch([*different, USUAL] if comes_first else [USUAL] * 9 + different)
    assert decoder.decode(kind, mixed, LATEST) == one_by_one(kind, decoder, mixed)


@decoders
@pytest.mark.parametrize(
    "others",
    [
        [usual_with(b'"unused": NaN')],
        [usual_with(b'"unused":[-Infinity]')],
        [usual_with(b'"id":"again"')],
        [usual_with(b'"payer.id":8')],
        [usual_with(b'"unused":' + b"[" * 300 + b"]" * 300)],
        [usual_with(b'"unused":"' + b"x" * 2**20 + b'"')],
        [usual_with(b'"unused":1').replace(b'"1"', b'"\xff"').replace(b'"p"', b'"\xff"')],
        [b'{"unused":"}', b'{"}', usual_with(b'"unused":1') * 2],
        [b'{"unused":[{}', b"{}]}", usual_with(b'"unused":1') * 2],
        [usual_but("amount", 10**31), usual_but("payment.minor", 2**53 + 1)],
        [b'{"watermark":5}', usual_but("label", None), b"{}"],
        [None, b""],
    ],
    ids=itertools.count(),
)
def test_what_arrow_would_read_otherwise_is_left_to_the_rules(kind, decoder, others):
    mixed = batch([USUAL] * 9 + others + [USUAL])
    assert decoder.decode(kind, mixed, LATEST) == one_by_one(kind, decoder, mixed)


@decoders
@pytest.mark.parametrize("member", [b'"unused":"\xff"', b'"a":1}\nnull {"b":1', b'"a":\r1'])
def test_arrow_is_given_no_line_break_and_nothing_but_utf8(kind, decoder, member):
    assert by_arrow(kind, decoder, [USUAL] * 9 + [usual_with(member)]) is None


@decoders
def test_arrow_reads_messages_that_are_alike_around_a_watermark(kind, decoder):
    records = [USUAL, {"watermark": 5}, usual_but("amount", 3), usual_but("Info", "é" * 900)]
    positions, _ = by_arrow(kind, decoder, records)
    assert positions.tolist() == [0, 2, 3]


@decoders
@settings(derandomize=True, deadline=None, max_examples=30)
@given(st.lists(st.lists(messages | strays, min_size=1, max_size=3), min_size=2, max_size=3))
def test_partitions_decoded_jointly_are_as_if_each_were_alone(kind, decoder, parts):
    batches = [batch(each, partition=n + 1, first=7 * n) for n, each in enumerate(parts)]
    alone = [decoder.decode(kind, each, LATEST) for each in batches]
    assert decode_jointly(decoder, kind, batches, LATEST) == alone


@pytest.mark.parametrize(
    ("mapping", "record", "columnar"),
    [
        (FieldMapping(), edge("1", "2024-01-01T00:00:00Z", amount=2, features={"fee": 1}), True),
        (FieldMapping(), edge(1, 5.5, note="x" * 900), True),
        (NESTED, {"payment": {"id": 1}, "payer": {"id": 2}, "dst": "b", "time": 5}, True),
        (FieldMapping(features={"channel": "dst"}), edge("1", 5), True),
        (FieldMapping(amount='say "cents"'), edge("1", 5), False),
        (FieldMapping(dst="to.0"), edge("1", 5, to=["b"]), False),
    ],
)
def test_usual_forms_are_decoded_by_column_and_the_others_still_decode(mapping, record, columnar):
    three = batch([record, b"junk", record])
    decoder = Decoder(TimeAxis(), NAMES, mapping=mapping)
    positions, _ = decoder.forms["edges"].reader.read(three.values)
    assert positions.tolist() == ([0, 2] if columnar else [])
    assert len(decoder.decode("edges", three).rows) == 2
