"""The shortcuts for whole columns must never disagree with the rules for single values."""

from zoneinfo import ZoneInfo

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from deftstream.streams.records.columns import FeatureNames
from deftstream.streams.records.times import TimeAxis
from deftstream.streams.serde.decoding import Decoder
from deftstream.streams.serde.mapping import Conventions, FieldMapping
from deftstream.streams.serde.values.parser import Parser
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


@pytest.mark.parametrize(
    ("kind", "decoder"),
    [
        ("edges", Decoder(TimeAxis(), NAMES)),
        ("edges", Decoder(TimeAxis("ms", ZoneInfo("Europe/Paris")), NAMES, mapping=NESTED)),
        ("edges", Decoder(TimeAxis("auto"), NAMES, conventions=Conventions(normalise_ids=True))),
        ("labels", Decoder()),
    ],
    ids=["ours", "nested", "normalised", "labels"],
)
@settings(derandomize=True, deadline=None, max_examples=120)
@given(st.lists(messages, max_size=6), st.lists(strays, max_size=2))
def test_columns_agree_with_one_by_one(kind, decoder, records, others):
    mixed = batch(records[:2] + others + records[2:], partition=3, first=10)
    fast = decoder.decode(kind, mixed, LATEST)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(decoder.forms[kind].reader, "_parse", None)
        patch.setattr(Parser, "parse_column", Parser._parse_each)
        assert fast == decoder.decode(kind, mixed, LATEST)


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
