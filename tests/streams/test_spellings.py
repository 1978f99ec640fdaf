"""Whatever a file may have, a message may have too, and it means the same."""

import json
from uuid import UUID

import pyarrow as pa
import pytest

from deftstream.streams.errors import SourceError
from deftstream.streams.ingest.files import EdgeFile, FileMapping, FileSource
from deftstream.streams.ingest.serde import Conventions, Decoder, FieldMapping
from deftstream.streams.ingest.values import IdParser
from deftstream.streams.records import FeatureNames, TimeAxis, normal_id
from tests.support import batch

FIVE_PAST_FOUR = 1_711_382_700_000_000
PATHS = {name: name for name in ("id", "src", "dst", "time", "amount")}
RECORD = {"id": "t", "src": "a", "dst": "b", "time": FIVE_PAST_FOUR, "amount": 1}


@pytest.fixture(params=["file", "topic", "request"])
def read(request, tmp_path):
    """Gives the edge that a record becomes, or the words with which it is refused."""

    def read(change, names=None, conventions=None, record=None, **paths):
        names, conventions = names or FeatureNames(), conventions or Conventions()
        text, paths = json.dumps(record or RECORD | change), PATHS | paths
        if request.param == "file":
            (path := tmp_path / "payments.jsonl").write_text(text)
            mapping = FileMapping(EdgeFile(**paths), features=names, conventions=conventions)
            try:
                return pa.concat_tables(FileSource(path, mapping).rows("edges")).to_pylist()[0]
            except SourceError as error:
                return str(error)
        mapping = FieldMapping(**paths)
        decoder = Decoder(TimeAxis("auto"), names, mapping=mapping, conventions=conventions)
        if (decoded := decoder.decode("edges", batch([text.encode()]))).rejected:
            return decoded.rejected[0].detail
        if request.param == "request":
            return decoder.decode_edge(text.encode(), float("inf"))._asdict()
        return decoded.rows.to_pylist()[0]

    read.path = request.param
    return read


def test_times(read):
    for time in [
        *("2024-03-25T16:05:00Z", "2024-03-25 16:05", "2024/3/25 16:05:00.000", "20240325160500"),
        *("2024-03-25T21:35:00+05:30", "2024-03-25 11:05:00-0500", "2024-03-25 16:05:00+00"),
        *("2024-03-25 16:05:00 UTC", "25/03/2024 16:05", "3/25/24 4:05 PM", "25.03.2024, 16:05"),
        *("25-Mar-24 16:05", "March 25th, 2024 at 4:05 p.m.", "Mon, 25 Mar 2024 16:05:00 GMT"),
        *("1711382700", "1711382700.0", 1711382700000, 1711382700000000000, 20240325160500),
        *("2024-03-25T17:05+01:00[Europe/Paris]", "Mon Mar 25 16:05:00 UTC 2024"),
        *("2024-03-25 17:05:00 +0100 CET m=+0.0012", "/Date(1711382700000)/"),
        *("Mon Mar 25 2024 17:05:00 GMT+0100 (Central European Standard Time)",),
        *([2024, 3, 25, 16, 5], "[2024,3,25,16,5,0,999]", {"seconds": "1711382700", "nanos": 0}),
        *({"$date": {"$numberLong": "1711382700000"}}, "2024-03-25T16:05:00.000000999Z"),
    ]:
        assert read({"time": time})["time"] == FIVE_PAST_FOUR, time


def test_amounts(read):
    for number, spellings in {
        1234.5: ["1234.50", "1,234.5", "1'234.5", "$1,234.50", "+1.2345e3", "1 234.5 CR"],
        -12.5: ["(12.50)", "($12.50)", "12.5-", "−12.5", "-$12.5", "12.50 DR", "Dr. 12.5"],
        12.5: [{"scale": 2, "value": "BOI="}, {"double": 12.5}, {"units": 12, "nanos": 5 * 10**8}],
        0: ["0E-8", "-0"],
        1234567.8: ["12,34,567.8"],
        7: ["\N{FULLWIDTH DIGIT SEVEN}", "EUR 7", "7 kr"],
        None: ["", "n/a", "NA", "NULL", "-", "NaN", "\\N", float("nan"), None],
    }.items():
        for amount in spellings:
            assert read({"amount": amount})["amount"] == number, amount
    for amount in ("1.234,5", "1\xa0234,50 €", "EUR 1234,5"):
        assert read({"amount": amount}, decimal=",")["amount"] == 1234.5


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"amount": "BOI="}, "decimal.format"),
        ({"amount": [1]}, "amount [1] is not a number"),
        ({"amount": 10**77}, "is beyond"),
        ({"time": "03/04/2024"}, "could be 3 April 2024 or 4 March 2024"),
        ({"time": "2024-03-25 16:05 EST"}, "is not a time"),
        ({"src": "4.11111E+15"}, "a spreadsheet has rounded"),
        ({"src": ["a"]}, "is not an id"),
        ({"dst": ""}, "dst"),
    ],
)
def test_refusals_name_the_field_and_the_cause(read, change, words):
    assert words in read(change)


def test_paths(read):
    nested = {
        "legs": [{"to": "x"}],
        "a.b": {"c": 2},
        "bank": "010",
        "day": "2024-03-25",
        "at": "16:05",
    }
    paths = {"dst": "legs.0.to", "amount": "a.b.c", "src": "bank+src", "time": "day+at"}
    edge = read(nested, **paths)
    assert [edge[name] for name in paths] == ["x", 2, "010/a", FIVE_PAST_FOUR]
    assert "bank+src" in read(nested | {"bank": None}, **paths)


@pytest.mark.parametrize("prefix", ["", "payload."])
def test_kafka_connects_envelope(read, prefix):
    decimal = {"name": "org.apache.kafka.connect.data.Decimal", "parameters": {"scale": "2"}}
    schema = {"type": "struct", "fields": [{"field": "amount", "type": "bytes", **decimal}]}
    record = {"schema": schema, "payload": RECORD | {"amount": "BOI="}}
    assert read({}, record=record, **{name: prefix + name for name in PATHS})["amount"] == 12.5


def test_currencies_are_converted_or_refused(read):
    rates = Conventions(rates={"EUR": 1, "GBP": 1.25, "$": 0.5})
    assert read({"amount": 8, "ccy": "gbp"}, conventions=rates, currency="ccy")["amount"] == 10
    assert read({"amount": "$8"}, conventions=rates, currency="amount")["amount"] == 4
    assert "edges.rates" in read({"ccy": "SEK"}, conventions=rates, currency="ccy")
    with_amounts = Conventions(required=("amount",), rates=rates.rates)
    unknown = read({"ccy": "SEK"}, conventions=with_amounts, currency="ccy")
    assert "edges.rates" in unknown if read.path == "file" else unknown["amount"] is None
    assert "ccy" in read({"ccy": None}, conventions=rates, currency="ccy")


def test_required_field_refuses_an_edge_without_it(read):
    names, required = FeatureNames(categories=("mcc",)), Conventions(required=("amount", "mcc"))
    assert "code" in read({"code": ""}, names, required, features={"mcc": "code"})
    assert "amount" in read({"amount": None, "code": 1}, names, required, features={"mcc": "code"})


SAME_IDS = {
    "0xab12cd": ["0xaB12Cd", "0XAB12CD"],
    "Anna Berg": ["Anna\xa0Berg", "Anna  Berg ", "\u200eAnna Berg"],
    "Caf\xe9": ["Cafe\u0301"],
    "anna@example.com": ["Anna@Example.com", "anna@example.COM"],
    "DE89370400440532013000": ["DE89 3704 0044 0532 0130 00", "de89370400440532013000"],
    str(UUID(int=0xA << 124)): [str(UUID(int=0xA << 124)).upper()],
    str(UUID(int=0xA << 64)): [str(UUID(int=0xA << 64)).upper()],
    str(UUID(int=0xA)): [str(UUID(int=0xA)).upper()],
    "card:0xab": ["card:0xAB"],
    "42": ["42.0", 42, 42.0],
    "1BvBMSEY": ["1BvBMSEY"],
    "007": ["007"],
}


def test_ids_have_one_form_only_under_the_setting(read):
    assert read({"src": "0xaB12"})["src"] == "0xaB12"
    for normal, spellings in SAME_IDS.items():
        assert normal_id(normal) == normal
        assert IdParser(normalise=True).parse_column(spellings[:1])[0].to_pylist() == [normal]
        for id in spellings:
            assert read({"src": id}, conventions=Conventions(normalise_ids=True))["src"] == normal


@pytest.mark.parametrize("amount", ["9.500 €", "€9.500", "9,500", "9.500", "-1.234 kr", "$1,234"])
def test_an_amount_that_could_be_a_thousand_times_another_needs_a_setting(read, amount):
    assert "could have a decimal mark or a thousands mark" in read({"amount": amount})
    pointed, other = (read({"amount": amount}, decimal=mark)["amount"] for mark in ".,")
    assert round(max(pointed / other, other / pointed)) == 1_000


def test_an_amount_that_shows_its_mark_needs_no_setting(read):
    for amount in ("9.500,00 €", "9500,0", "9,500.00", "9500.000", 9500.0, "9 500"):
        assert read({"amount": amount})["amount"] == 9_500, amount
    assert read({"amount": 9.125})["amount"] == 9.125


@pytest.mark.parametrize("time", [45376, "45376.5", 240325, 25032024])
def test_a_number_that_could_be_a_date_is_never_a_day_in_1970(read, time):
    assert "time_unit" in read({"time": time})


def test_a_date_that_is_a_number_needs_a_setting_but_for_a_whole_column(read):
    day = FIVE_PAST_FOUR - FIVE_PAST_FOUR % 86_400_000_000
    assert read({"time": 20240325}, date_order="ymd")["time"] == day
    if read.path == "file":
        assert read({"time": 20240325})["time"] == day
    else:
        assert 'could be a date or seconds. Set edges.message.date_order to "ymd"' in read(
            {"time": 20240325}
        )


def test_each_currency_has_its_own_minor_unit(read):
    rates = Conventions(rates={"JPY": 1, "KWD": 1, "USD": 2, "036": 1})
    settings = {"conventions": rates, "currency": "ccy", "minor_units": True}
    for minor, currency, amount in [
        *((300_000, "jpy", 300_000), (12_500, "kwd", 12.5), (1_999, "usd", 39.98), (150, 36, 1.5))
    ]:
        assert read({"amount": minor, "ccy": currency}, **settings)["amount"] == amount


def test_a_zone_in_a_field_of_its_own(read):
    for time, zone in [
        *(("2024-03-25 17:05", zone) for zone in ("Europe/Paris", "CET", "+01:00", "UTC+1")),
        *(("25/03/2024 09:05", "PDT"), ("2024-03-25 21:35", "+0530"), ("2024-03-25 16:05", None)),
        *(("2024-03-25T16:05Z", "Asia/Tokyo"), (1711382700, "Asia/Tokyo")),
    ]:
        assert read({"time": time, "tz": zone}, zone="tz")["time"] == FIVE_PAST_FOUR, zone
    for zone in ("IST", "Paris", "60", "../x", "Europe"):
        assert f"tz {zone!r} is not one time zone" in read({"tz": zone}, zone="tz")


@pytest.mark.parametrize(
    ("settings", "paid", "received"),
    [
        ({"direction": "side"}, {"side": "DBIT"}, {"side": "CRDT"}),
        ({"direction": "side"}, {"side": "d", "amount": -90}, {"side": "Cr."}),
        ({"negative": "debit"}, {"amount": "-90.00"}, {}),
        ({"negative": "debit"}, {"amount": "90.00 DR"}, {"amount": "90.00 CR"}),
        ({"credit": "in"}, {"in": None}, {"amount": None, "in": "90"}),
        ({"credit": "in"}, {"amount": -90, "in": 0}, {"amount": 0, "in": 90}),
    ],
)
def test_a_statements_credit_is_paid_by_the_other_party(read, settings, paid, received):
    required = Conventions(required=("amount",))
    for change, ends in ((paid, ["card:a", "b"]), (received, ["b", "card:a"])):
        edge = read({"amount": 90} | change, None, required, src_prefix="card:", **settings)
        assert [edge[name] for name in ("src", "dst", "amount")] == [*ends, 90]
    assert "amount" in read(paid | {"amount": None, "in": None}, None, required, **settings)


@pytest.mark.parametrize(
    "settings",
    [
        *({"direction": "side"}, {"credit": "in"}, {"negative": "debit"}, {"zone": "tz"}),
        *({"currency": "ccy", "minor_units": True}, {"currency": "amount"}),
    ],
)
def test_a_replay_writes_what_a_mapping_reads_back(settings):
    mapping = FieldMapping(src_prefix="card:", dst_prefix="shop:", **settings)
    ends = [("card:a", "shop:b"), ("shop:b", "card:a")][: 1 + mapping.is_statement]
    edges = [RECORD | {"src": src, "dst": dst, "amount": 12.125} for src, dst in ends]
    rates = {"KWD": 1}
    messages = [json.dumps(mapping.embed(dict(each), rates)).encode() for each in edges]
    decoder = Decoder(TimeAxis("auto"), mapping=mapping, conventions=Conventions(rates=rates))
    assert decoder.decode("edges", batch(messages)).rows.select(list(RECORD)).to_pylist() == edges


def test_a_direction_must_be_known(read):
    assert "is neither a debit nor a credit" in read({"side": "up"}, direction="side")
    assert "side" in read({"side": None}, direction="side")
    assert read({"amount": -90}, negative="payment")["amount"] == 90


def test_a_placeholder_is_no_link_but_will_do_for_a_required_one(read):
    def link(value):
        names, required = FeatureNames(links=("device",)), Conventions(required=("device",))
        edge = read({"dev": value}, names, required, links={"device": "dev"})
        return edge if isinstance(edge, str) else list(edge["links"])

    for value in [
        *(str(UUID(int=0)), str(UUID(int=2**128 - 1)), "unknown", " UNKNOWN ", "None", "undefined"),
        *("(not set)", "<null>", "-", "?", 0, -1, "0.0.0.0", "::", "127.0.0.1", "no_device_id"),
        *("02:00:00:00:00:00", "noemail@example.com", "xxxxxxxx", "0.0"),
    ]:
        assert link(value) == [None], value
    for value in ("d-0", "10", "10.0.0.1", "nora@example.com", "unknown-7f3a", "ff01"):
        assert link(value) == [value]
    assert "dev" in link(None) and "dev" in link("")
