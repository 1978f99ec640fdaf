import json
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given, settings, strategies as st

from deftstream.streams.ingest.serde import Decoder, Encoder, encode
from deftstream.streams.records import INPUTS, SECOND, FeatureNames, TimeAxis
from deftstream.streams.windowing import DecodedWatermark
from tests.support import batch, edge

NAMES = FeatureNames(("fee", "age"), ("channel",))


@pytest.mark.parametrize(
    ("axis", "time", "ticks"),
    [
        (TimeAxis(), "1970-01-01T01:00:01.5+01:00", 1_500_000),
        (TimeAxis(), 1289241911.72836, 1289241911728360),
        (TimeAxis("ms"), 1_500, 1_500_000),
        (TimeAxis("us"), 1_700_000_000_000_001, 1_700_000_000_000_001),
        (TimeAxis("s", ZoneInfo("Europe/Paris")), "1970-01-01T01:00:02", 2 * SECOND),
        (TimeAxis("step"), 7, 7),
    ],
)
def test_each_spelling_of_time_is_read(axis, time, ticks):
    assert Decoder(axis).decode("edges", batch([edge("1", time)])).rows["time"].to_pylist() == [
        ticks
    ]


def test_integer_ids_become_strings_and_unknown_fields_are_ignored():
    rows = Decoder().decode("edges", batch([edge(7, 1, src=42, dst="007", note={"a": 1})])).rows
    assert rows.select(["id", "src", "dst"]).to_pylist() == [{"id": "7", "src": "42", "dst": "007"}]


@pytest.mark.parametrize(
    ("kind", "value", "reason"),
    [
        ("edges", None, "tombstone"),
        ("edges", b"{", "invalid_json"),
        ("edges", b'{"id": "\xff", "src": "a", "dst": "b", "time": 1}', "invalid_json"),
        ("edges", b'{"x": ' + b"[" * 100_000, "too_large"),
        ("edges", edge("1", 1, note=json.loads("[" * 200 + "]" * 200)), "too_large"),
        ("edges", edge("1", 1, note="x" * 2**20), "too_large"),
        ("edges", edge("1", 1, features=dict.fromkeys(map(str, range(10_001)))), "invalid_field"),
        ("edges", edge(10**512, 1), "invalid_field"),
        ("edges", b"", "invalid_json"),
        ("edges", b"[1]", "invalid_field"),
        ("edges", edge("1", 1, amount=float("inf")), "invalid_field"),
        ("edges", b'{"id": 1, "src": 1, "dst": 1, "time": 1, "amount": 1e999}', "invalid_field"),
        ("edges", b'{"id": "\\ud800", "src": 1, "dst": 1, "time": 1}', "invalid_json"),
        ("edges", {"id": "1", "src": "a", "time": 1}, "missing_field"),
        ("edges", edge("", 1), "invalid_field"),
        ("edges", edge("x" * 513, 1), "invalid_field"),
        ("edges", edge("1", 1, amount="twelve"), "invalid_field"),
        ("edges", edge("1", 1, amount=1e300), "invalid_field"),
        ("edges", edge("1", 1, features={"fee": "high"}), "invalid_field"),
        ("edges", edge("1", "01/02/1970"), "invalid_time"),
        ("edges", edge("1", 1_700_000_000_000), "invalid_time"),
        ("edges", edge("1", 101), "future_time"),
        ("edges", {"watermark": 101}, "future_time"),
        ("nodes", {"id": "a", "time": 1, "features": [1.0]}, "feature_width"),
        ("labels", {"kind": "edge", "id": "1", "label": 2, "known_at": 1}, "invalid_field"),
        ("labels", {"kind": "edge", "id": "1", "known_at": 1}, "missing_field"),
    ],
)
def test_bad_record_is_rejected_with_its_reason_and_origin(kind, value, reason):
    decoded = Decoder(TimeAxis(), NAMES, NAMES).decode(
        kind, batch([value], "t", 3, 9), 100 * SECOND
    )
    [rejected] = decoded.rejected
    assert (rejected.reason, rejected.topic, rejected.partition, rejected.offset) == (
        reason,
        "t",
        3,
        9,
    )
    assert len(decoded.rows) == len(decoded.watermarks) == 0


def test_bad_record_spares_its_neighbours():
    decoded = Decoder().decode("edges", batch([edge("1", 1), b"?", {"watermark": 2}, edge("2", 3)]))
    assert decoded.rows["offset"].to_pylist() == [0, 3]
    assert decoded.watermarks == [DecodedWatermark(2 * SECOND, False, 2)]


def test_rejected_record_holds_the_first_64_kib_as_base64():
    [rejected] = Decoder().decode("edges", batch([b"???" * 50_000])).rejected
    record = json.loads(encode(rejected))
    assert (record["v"], record["value_size"], len(rejected.value)) == (1, 150_000, 65_536)
    assert record["value"].startswith("Pz8/Pz8/")


@pytest.mark.parametrize(
    ("kind", "record"),
    [
        ("edges", edge("1", 1.000001, amount=-2.5, features={"age": 3, "channel": "web"})),
        ("nodes", {"id": "a", "time": 1, "features": {"fee": 0.5, "channel": 7}}),
        ("labels", {"kind": "node", "id": "a", "label": None, "known_at": 2}),
    ],
)
def test_encoding_undoes_decoding(kind, record):
    decoder = Decoder(TimeAxis(), NAMES, NAMES)
    rows = decoder.decode(kind, batch([record])).rows
    encoded = Encoder(TimeAxis(), NAMES, NAMES).inputs(kind, rows)
    assert len(rows) == 1
    assert decoder.decode(kind, batch(encoded)).rows == rows


scalars = st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=3)
anything = (
    scalars | st.lists(scalars) | st.dictionaries(st.sampled_from(["fee", "channel"]), scalars)
)
optional = ["amount", "features", "watermark", "hold", "label", "known_at"]
records = st.fixed_dictionaries(
    {name: st.just(1) | anything for name in ("id", "src", "dst", "time")}
    | {"kind": st.just("edge")},
    optional=dict.fromkeys(optional, anything),
)


@settings(derandomize=True, deadline=None, max_examples=150)
@given(st.sampled_from(INPUTS), st.lists(records | st.binary(max_size=8), max_size=6))
def test_every_message_ends_in_exactly_one_place(kind, messages):
    decoded = Decoder(TimeAxis(), NAMES, NAMES).decode(kind, batch(messages))
    others = [each.offset for each in (*decoded.watermarks, *decoded.rejected)]
    assert sorted(decoded.rows["offset"].to_pylist() + others) == list(range(len(messages)))


@settings(derandomize=True, deadline=None, max_examples=60)
@given(st.lists(records | st.builds(edge, st.just("1"), st.integers(0, 40)), max_size=8), st.data())
def test_batching_changes_nothing(messages, data):
    """Not even the steps' limit, which moves on with each record that is accepted."""
    decoder, cut = Decoder(TimeAxis("step"), NAMES), data.draw(st.integers(0, len(messages)))
    whole = decoder.decode("edges", batch(messages), 10, max_step=10)
    first = decoder.decode("edges", batch(messages[:cut]), 10, max_step=10)
    reached = max([0, *first.rows["time"].to_pylist(), *(mark.time for mark in first.watermarks)])
    second = decoder.decode("edges", batch(messages[cut:], first=cut), reached + 10, max_step=10)
    assert whole.rows.to_pylist() == first.rows.to_pylist() + second.rows.to_pylist()
    assert (whole.watermarks, whole.rejected) == (
        first.watermarks + second.watermarks,
        first.rejected + second.rejected,
    )


@pytest.mark.parametrize(
    "note",
    ['\\"[{' * 500, [[]] * 500, json.loads("[" * 199 + "]" * 199), "x" * 1_000_000],
    ids=["brackets in text", "wide", "deep", "long"],
)
def test_bulky_record_within_the_limits_is_ordinary(note):
    assert len(Decoder().decode("edges", batch([edge("1", 1, note=note)])).rows) == 1
