"""A row of a home's file, sent as a message or as a request, is read as it was there."""

import csv
import json

import pyarrow as pa
import pytest

from deftstream.pipeline.sources import decoder_for, open_file_source
from deftstream.streams.ingest.serde import DecodedEdge, field_reader
from deftstream.streams.records import InvalidRecord
from tests.support import batch, config_of

NOON = 1_712_138_400  # of 3 April 2024, in Berlin
FILE = {"id": "Ref No", "src": "Bank+Konto", "dst": "Shop", "time": "Tag", "time_of_day": "Zeit"}
FILE |= {"amount": "Amount", "amount_scale": 0.01, "currency": "ccy", "decimal": ","}
FILE |= {"date_order": "dmy", "timezone": "Europe/Berlin", "links": {"device": "device_id"}}
FILE |= {"src_prefix": "customer:", "dst_prefix": "shop:"}
EDGES = {"features": ["fee"], "categories": ["mcc"], "links": ["device"], "normalise_ids": True}
EDGES |= {"rates": {"EUR": 1, "GBP": 2}, "file": FILE}
ROW = {"Ref No": "t", "Bank": "010", "Konto": "7", "Shop": " 7", "Tag": "03.04.2024"}
ROW |= {"Zeit": "12:00", "Amount": "1.250", "ccy": "GBP", "fee": "0,5", "mcc": "7995.0"}
ROW |= {"device_id": "d"}
EDGE = DecodedEdge("t", "customer:010/7", "shop:7", NOON * 10**6, 25, [0.5], ["7995"], ["d"])
IN_POUNDS = EDGE._replace(original_amount=12.5, original_currency="GBP")
CORE = {"id": "t", "src": "customer:010/7", "dst": "7", "time": NOON}
OWN = CORE | {"amount": 25, "features": {"fee": 0.5, "mcc": 7995}, "links": {"device": "d"}}


@pytest.fixture(params=["request", "msgspec", "arrow"])
def read(request, monkeypatch):
    """Gives the edge that a record becomes, or the words with which it is refused."""
    monkeypatch.setattr(field_reader, "_FEW_MESSAGES", 0 if request.param == "arrow" else 9)

    def read(record, edges=EDGES, **changes):
        decoder = decoder_for(config_of({"edges": edges}, edges=changes))
        if request.param == "request":
            try:
                return decoder.decode_edge(json.dumps(record).encode(), float("inf"))
            except InvalidRecord as error:
                return error.args[1]
        decoded = decoder.decode("edges", batch([record]))
        return [*DecodedEdge.rows_of(decoded.rows), *(each.detail for each in decoded.rejected)][0]

    return read


def without(record, *keys):
    return {key: value for key, value in record.items() if key not in keys}


def test_a_row_is_read_as_in_its_file(read, tmp_path):
    with (path := tmp_path / "export.csv").open("w", newline="") as file:
        csv.writer(file).writerows([ROW, ROW.values()])
    in_file = pa.concat_tables(open_file_source(path, config_of(edges=EDGES)).rows("edges"))
    assert DecodedEdge.rows_of(in_file) == [read(ROW)] == [IN_POUNDS]
    assert read(ROW | {"Amount": 1250, "Shop": 7, "fee": 0.5}) == IN_POUNDS
    for respell in (str.lower, str.upper, lambda key: key.replace(" ", "_")):
        assert read({respell(key): value for key, value in ROW.items()}) == IN_POUNDS


@pytest.mark.parametrize("required", [[], ["amount", "fee", "device"]])
@pytest.mark.parametrize(
    "record",
    [
        OWN,
        OWN | {"Amount": 1, "device_id": "other", "Shop": "other"},
        without(OWN, "links") | {"device_id": "d"},
        OWN | {"links": {"device": None}, "device_id": "d"},
        without(OWN, "features") | {"fee": "0,5", "mcc": 7995},
        without(OWN, "amount") | {"Amount": 1250, "ccy": "GBP"},
        OWN | {"amount": 12.5, "ccy": "GBP"},
        OWN | {"amount": 12.5, "currency": "GBP"},
        OWN | {"amount": "GBP 12.50"},
        OWN | {"amount": "25.00"},
        OWN | {"amount": {"units": 12, "nanos": 500_000_000, "currencyCode": "GBP"}},
        without(ROW, "Ref No", "device_id") | {"id": "t", "links": {"device": "d"}},
    ],
)
def test_each_value_is_read_by_the_settings_of_the_name_that_it_has(read, record, required):
    assert read(record, required=required) == (IN_POUNDS if "GBP" in str(record) else EDGE)


@pytest.mark.parametrize(
    "change", [{"amount": "CHF 25"}, {"amount": "25 ₹"}, {"currency": "chf"}, {"ccy": 756}]
)
def test_an_amount_in_a_currency_with_no_rate_is_unknown(read, change):
    currency = "INR" if "₹" in str(change) else "CHF"
    unpriced = EDGE._replace(amount=None, original_amount=25, original_currency=currency)
    assert read(OWN | change, required=["amount"]) == unpriced


@pytest.mark.parametrize(
    ("file", "columns"),
    [
        ({"credit": "In"}, {"Amount": "", "In": "1.250"}),
        ({"credit": "In"}, {"Amount": None, "In": 1250}),
        ({"direction": "Side"}, {"Side": "CRDT"}),
        ({"negative": "debit", "minor_units": True, "amount_scale": 1}, {}),
    ],
)
def test_a_statements_credit_goes_the_other_way(read, file, columns):
    row, file = ROW | columns | {"Zeit": "11:00", "Zone": "+01:00"}, file | {"zone": "Zone"}
    credit = IN_POUNDS._replace(src=EDGE.dst, dst=EDGE.src)
    assert read(row, file=file, required=["amount"]) == credit
    assert read(OWN, file=file) == EDGE


def test_a_missing_field_is_named_as_the_caller_would_name_it(read):
    required = ["amount", "device"]
    assert read(without(ROW, "Shop", "Amount"), required=required) == "an edge needs Shop, Amount"
    assert read(without(OWN, "dst"), required=required) == "an edge needs dst"
    assert read(without(ROW, "ccy")) == "an edge needs ccy"
    assert read(without(ROW, "Ref No"), file={"id": ""}) == "an edge needs id"


def test_with_our_own_names_another_column_tells_a_row(read):
    file = {name: name for name in (*CORE, "amount")} | {"amount_scale": 0.01, "dst_prefix": "s:"}
    edges, record = {"links": ["ip"], "file": file}, CORE | {"amount": 2500}
    row = read(record | {"ip": 1}, edges)
    assert (row.dst, row.amount, row.links) == ("s:7", 25, ["1"])
    assert read(record | {"links": {"ip": 1}}, edges).amount == 2500
    assert read(record | {"ip": 1}, edges, message={"amount_scale": 0.1}).amount == 250
    split = record | {"date": "2024-04-03", "time": "10:00"}
    assert read(split, edges, file={"time": "date", "time_of_day": "time"}).time == NOON * 10**6


def test_a_home_with_no_file_finds_features_and_links_at_the_top_level(read):
    found = read(CORE | {"Amount": 5, "fee": 2, "ip": 1}, {"features": ["fee"], "links": ["ip"]})
    assert (found.amount, found.numbers, found.links) == (5, [2], ["1"])


def test_a_mapped_amount_is_not_converted_by_a_currency_that_nobody_mapped(read):
    record = without(OWN, "amount") | {"in_euros": 25, "currency": "GBP", "ccy": "GBP"}
    assert read(record, message={"amount": "in_euros"}) == EDGE


def test_a_batch_of_many_forms_keeps_its_order_and_an_edge_whose_currency_has_no_rate():
    records = [ROW, OWN, b"{", ROW | {"ccy": "CHF"}, OWN | {"time": "x"}, OWN | {"ccy": "GBP"}, ROW]
    config = config_of(edges=EDGES | {"required": ["amount"]})
    decoded = decoder_for(config).decode("edges", batch(records))
    assert decoded.rows["offset"].to_pylist() == [0, 1, 3, 5, 6]
    assert decoded.rows["amount"].to_pylist() == [25, 25, None, 50, 25]
    assert [each.offset for each in decoded.rejected] == [2, 4]
    assert ["ccy 'CHF'" in each for each in decoded.unpriced] == [True]


def test_an_edge_with_no_rate_is_rejected_where_a_missing_amount_would_pass_unseen():
    decoded = decoder_for(config_of(edges=EDGES)).decode("edges", batch([ROW | {"ccy": "CHF"}]))
    assert len(decoded.rows) == 0 and "names no currency" in decoded.rejected[0].detail
