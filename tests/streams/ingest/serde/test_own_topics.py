"""Keys, headers and frames, and labels and node records in a user's own form."""

import json

import pytest

from deftstream.pipeline.sources import decoder_for, encoder_for
from deftstream.streams.ingest.serde import VERDICT_PARTITIONS
from deftstream.streams.records import Batch, Envelope
from tests.support import as_bytes, batch, config_of, edge

NOON_MS = 1_711_368_000_000


def decode(kind, record, envelope=None, topic="theirs", **sections):
    message = Batch(topic, 0, [0], [as_bytes(record)], [envelope or Envelope()])
    decoded = decoder_for(config_of(**sections)).decode(kind, message)
    return decoded.rejected[0] if decoded.rejected else decoded.rows.to_pylist()[0]


@pytest.mark.parametrize(
    ("path", "envelope"),
    [
        ("$key", Envelope(b"42")),
        ("$key", Envelope(b'"42"')),
        ("$key.account", Envelope(b'{"account": 42}')),
        ("$key.account", Envelope(b'\0\0\0\0\7{"account": 42}')),
        ("$integer_key", Envelope((42).to_bytes(8))),
        ("$header.x.account", Envelope(headers=[("trace", b"\xff"), ("x.account", b"42")])),
    ],
)
def test_a_field_may_be_in_the_key_or_a_header(path, envelope):
    settings = {"message": {"src": path, "time": "$timestamp"}}
    row = decode("edges", edge("1", 5), envelope._replace(timestamp=NOON_MS), edges=settings)
    assert (row["src"], row["time"]) == ("42", NOON_MS * 1_000)
    assert (
        decode("edges", edge("1", 5), edges=settings).detail == f"an edge needs {path}, $timestamp"
    )


def test_a_binary_key_is_refused_with_the_remedy():
    settings = {"message": {"src": "$key"}}
    assert (
        "$integer_key" in decode("edges", edge("1", 5), Envelope(bytes(8)), edges=settings).detail
    )


def test_json_in_a_registrys_frame_needs_no_registry():
    framed = [b"\0\0\0\0" + bytes([n]) + json.dumps(edge(str(n), 5)).encode() for n in (7, 7, 8)]
    decoded = decoder_for(config_of()).decode(
        "edges", batch([*framed, edge("4", 5), b"\0\0\0\0\7\2"])
    )
    assert decoded.rows["id"].to_pylist() == ["7", "7", "8", "4"]
    assert [(each.reason, each.offset) for each in decoded.rejected] == [("unknown_schema", 4)]


def test_every_chargeback_is_a_fraud_and_verdicts_keep_their_own_form():
    labels = {"message": {"id": "auth.ref", "label": "", "known_at": "opened", "date_order": "dmy"}}
    row = decode("labels", {"auth": {"ref": 7}, "opened": "02/01/1970"}, labels=labels)
    assert list(row.values())[:4] == ["edge", "7", 1, 86_400_000_000]
    verdict = {"kind": "edge", "id": "7", "label": 0, "known_at": 1}
    row = decode("labels", verdict, topic="deftstream.verdicts", labels=labels)
    assert (row["label"], row["partition"]) == (0, VERDICT_PARTITIONS)
    assert "deftstream.verdicts" in config_of(labels=labels).input_topics
    assert "deftstream.verdicts" not in config_of().input_topics


@pytest.mark.parametrize(("state", "label"), [("LOST", 1), ("won", 0), ("pending", None)])
def test_labels_in_a_teams_own_words(state, label):
    labels = {"message": {"kind": "node", "id_prefix": "c:", "label": "state", "illicit": ["lost"]}}
    row = decode("labels", {"id": 7, "state": state, "known_at": 1}, labels=labels)
    assert (row["kind"], row["id"], row["label"]) == ("node", "c:7", label)
    renamed = decode("labels", {"id": 7, "status": state, "known_at": 1}, labels=labels)
    assert (renamed.reason, renamed.detail[:19]) == ("missing_field", "a label needs state")


def test_node_records_are_mapped_and_replayed():
    message = {"id": "who.id", "id_prefix": "c:", "time": "at", "features": {"age": "who.age"}}
    config = config_of(nodes={"features": ["age"], "categories": ["tier"], "message": message})
    record = {"who": {"id": 7, "age": "31"}, "at": 5, "features": {"tier": "gold"}}
    rows = decoder_for(config).decode("nodes", batch([record])).rows
    assert list(rows.to_pylist()[0].values())[:4] == ["c:7", 5_000_000, [31], ["gold"]]
    assert (
        decoder_for(config).decode("nodes", batch(encoder_for(config).inputs("nodes", rows))).rows
        == rows
    )


@pytest.mark.parametrize("currency", ["ccy", "amount"])
def test_a_replay_writes_what_joins_keys_and_rates_read(currency):
    message = {"src": "bank+src", "dst": "$key", "currency": currency}
    config = config_of(edges={"message": message, "rates": {"GBP": 1.25}})
    record = edge("1", 5, bank="010", ccy="GBP", amount="8 GBP")
    rows = (
        decoder_for(config)
        .decode("edges", Batch("", 0, [0], [as_bytes(record)], [Envelope(b"k")]))
        .rows
    )
    assert rows["amount"].to_pylist() == [10]
    assert (
        decoder_for(config).decode("edges", batch(encoder_for(config).inputs("edges", rows))).rows
        == rows
    )


@pytest.mark.parametrize(
    ("amount", "expected"),
    [
        *(("12.- CHF", 12), ("Fr. 12.\N{EN DASH}", 12), ("$ -", 0), ("12.50 DEB", -12.5)),
        *(({"value": 1250, "scale": 2}, 12.5), ({"value": "12500", "scale": 3}, 12.5)),
        ({"nanos": 500_000_000, "currencyCode": "EUR"}, 0.5),
        *(("100 MIO", None), ({"value": "1250", "scale": 2}, None)),
    ],
)
def test_amounts_are_read_right_or_rejected(amount, expected):
    found = decode("edges", edge("1", 5, amount=amount))
    assert found.reason == "invalid_field" if expected is None else found["amount"] == expected


@pytest.mark.parametrize(
    ("currency", "fields"),
    [
        ("amount", {"amount": {"units": "12", "currencyCode": "GBP"}}),
        ("ccy", {"amount": 12, "ccy": 36.0}),
    ],
)
def test_a_currency_within_money_or_by_its_number(currency, fields):
    edges = {"rates": {"GBP": 2, "036": 2}, "message": {"currency": currency}}
    assert decode("edges", edge("1", 5, **fields), edges=edges)["amount"] == 24


@pytest.mark.parametrize(
    ("day", "clock"),
    [
        *(([2024, 3, 25], [12, 0]), ("2024-03-25", 120000), (20240325, "12:00:00")),
        *(("2024-03-25 00:00:00", "12:00:00"), ("2024-03-25", "1899-12-30 12:00:00")),
        (45376, 0.5),
    ],
)
def test_a_date_and_a_time_in_two_fields(day, clock):
    edges = {"message": {"time_of_day": "clock"}}
    assert decode("edges", edge("1", day, clock=clock), edges=edges)["time"] == NOON_MS * 1_000


def test_debeziums_timestamp_is_in_the_zone_that_is_set():
    fields = [{"field": "time", "name": "io.debezium.time.Timestamp"}]
    record = {"schema": {"type": "struct", "fields": fields}, "payload": edge("1", NOON_MS)}
    found = decode("edges", record, edges={"message": {"timezone": "America/New_York"}})
    assert found["time"] == (NOON_MS + 4 * 3_600_000) * 1_000


def test_a_binary_header_is_no_id():
    envelope, edges = Envelope(headers=[("a", b"\0\0\0*")]), {"message": {"src": "$header.a"}}
    assert decode("edges", edge("1", 5), envelope, edges=edges).reason == "invalid_field"


@pytest.mark.parametrize("id", ["42.0000000000", '="42"', "42\0"])
def test_an_ids_packaging_is_no_part_of_it(id):
    assert decode("edges", edge("1", 5, src=id), edges={"normalise_ids": True})["src"] == "42"


@pytest.mark.parametrize("code", ["4837.0", 4837.0, 4837])
def test_a_listed_code_is_illicit_however_it_is_spelt(code):
    labels = {"message": {"id": "ref", "label": "code", "illicit": ["4837"], "known_at": "at"}}
    assert decode("labels", {"ref": "1", "code": code, "at": 5}, labels=labels)["label"] == 1
