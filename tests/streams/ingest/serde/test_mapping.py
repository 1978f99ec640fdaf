"""A user's own topic, read where its fields are."""

from dataclasses import replace

import pytest
from hypothesis import given, settings, strategies as st

from deftstream.streams.ingest.serde import Decoder, Encoder, FieldMapping
from deftstream.streams.records import FeatureNames, TimeAxis
from deftstream.streams.windowing import DecodedWatermark
from tests.support import batch

LAYOUT = FieldMapping(
    id="payment.id",
    src="customer.id",
    dst="terminals.0",
    src_prefix="customer:",
    dst_prefix="terminal:",
    time="created",
    amount="payment.minor",
    amount_scale=0.01,
    features={"fee": "payment.fee", "channel": "channel"},
)
NAMES = FeatureNames(("fee",), ("channel",))
DECODER = Decoder(TimeAxis("ms"), NAMES, mapping=LAYOUT)
PAYMENT = {
    "payment": {"id": "007", "minor": 1999, "fee": "0.5"},
    "customer": {"id": 42},
    "terminals": [42],
    "created": 1_500,
    "channel": "web",
    "id": "the envelope's own",
}


def decode(*messages):
    return DECODER.decode("edges", batch(messages))


def test_nested_fields_are_found_prefixed_and_scaled():
    assert decode(PAYMENT).rows.drop_columns(["partition", "offset"]).to_pylist() == [
        {
            **{"id": "007", "src": "customer:42", "dst": "terminal:42", "time": 1_500_000},
            **{"amount": 19.99, "numbers": [0.5], "categories": ["web"], "links": []},
            **{"status": None, "original_amount": None, "original_currency": None},
        }
    ]


@pytest.mark.parametrize("created", ["1500", "1970-01-01T00:00:01.5Z", 1500.0])
def test_other_spellings_give_the_same_edge(created):
    other = PAYMENT | {"created": created, "payment": PAYMENT["payment"] | {"minor": "1999.00"}}
    assert decode(other).rows == decode(PAYMENT).rows


@pytest.mark.parametrize(
    ("change", "reason", "detail"),
    [
        ({"customer": None}, "missing_field", "an edge needs customer.id"),
        ({"terminals": []}, "missing_field", "an edge needs terminals.0"),
        ({"customer": {"id": True}}, "invalid_field", "customer.id True is not an id"),
        ({"customer": {"id": ""}}, "invalid_field", "customer.id '' is empty"),
        ({"payment": {"id": 1, "minor": "12k"}}, "invalid_field", "payment.minor '12k' is not"),
        ({"payment": {"id": 1, "minor": 10**400}}, "invalid_field", "payment.minor 1000"),
        ({"created": "yesterday"}, "invalid_field", "created 'yesterday' is not a time"),
    ],
)
def test_error_names_the_field_as_the_user_knows_it(change, reason, detail):
    [rejected] = decode(PAYMENT | change).rejected
    assert (rejected.reason, rejected.detail[: len(detail)]) == (reason, detail)


def test_watermarks_are_still_understood():
    assert decode({"watermark": 2, "hold": True}).watermarks == [DecodedWatermark(2_000, True, 0)]


@pytest.mark.parametrize("amount", [19.99, 0.07, 1234.567, None])
def test_replay_writes_what_the_mapping_reads(amount):
    rows = decode(PAYMENT | {"payment": {"id": 1, "minor": amount and round(amount * 100, 6)}}).rows
    assert (
        decode(*Encoder(TimeAxis("ms"), NAMES, mapping=LAYOUT).inputs("edges", rows)).rows == rows
    )


@pytest.mark.parametrize("change", [{"src": "a..b"}, {"id": ""}, {"amount_scale": 0}])
def test_invalid_mapping_is_refused(change):
    with pytest.raises(ValueError, match=next(iter(change))):
        replace(LAYOUT, **change)


keys = st.sampled_from(["id", "minor", "fee", "0"])
scalars = st.none() | st.booleans() | st.integers() | st.floats() | st.text("1.-x", max_size=3)
trees = st.recursive(scalars, lambda v: st.lists(v, max_size=2) | st.dictionaries(keys, v))
changes = st.dictionaries(st.sampled_from([*PAYMENT, "watermark", "features"]), trees, max_size=2)


@settings(derandomize=True, deadline=None, max_examples=150)
@given(st.lists(changes, max_size=5))
def test_every_message_ends_in_exactly_one_place(each):
    decoded = decode(*(PAYMENT | change for change in each))
    others = [record.offset for record in (*decoded.watermarks, *decoded.rejected)]
    assert sorted(decoded.rows["offset"].to_pylist() + others) == list(range(len(each)))
