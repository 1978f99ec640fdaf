import re

import pytest

from deftstream.pipeline.config import to_config
from deftstream.pipeline.labels import horizon_warning
from deftstream.pipeline.sources import Hints, format_duration, guess, open_file_source
from deftstream.pipeline.sources.window_length import window_length
from deftstream.streams.errors import ConfigError
from deftstream.streams.records import DAY, TimeAxis


@pytest.fixture
def guessed(tmp_path):
    def guessed(text, listing=None, **hints):
        (tmp_path / "payments.csv").write_text(text)
        if listing:
            (tmp_path / "labels.csv").write_text(listing)
            hints["labels"] = hints.get("labels", {}) | {"path": str(tmp_path / "labels.csv")}
        result = guess(tmp_path / "payments.csv", Hints(**hints))
        return result, to_config(result.settings, "the guess")

    return guessed


@pytest.mark.parametrize(
    "header",
    [
        "id,src,dst,time,amount,label,other",
        "TRANSACTION_ID,CUSTOMER_ID,TERMINAL_ID,TX_DATETIME,TX_AMOUNT,TX_FRAUD,TX_FRAUD_SCENARIO",
        "txId,nameOrig,nameDest,step,amount,isFraud,isFlaggedFraud",
        "Reference,From Account,To Account,Booking Date,Amount (EUR),Is Laundering,Account Type",
        "trans_num,cc_num,merchant,trans_date_trans_time,amt,is_fraud,zip",
    ],
)
def test_usual_names(guessed, header):
    result, config = guessed(f"{header}\nt,a,b,2024-01-31,5,1,x\n")
    file, (*used, other) = config.edges.file, header.split(",")
    assert [file.id, file.src, file.dst, file.time, file.amount, config.labels.file.label] == used
    assert result.ignored == {"payments.csv": [other]}


def test_flags_stand_and_can_name_no_column(guessed):
    text = "who,whom,id,time,amount\na,b,t,1,5\n"
    with pytest.raises(ConfigError, match=r"give --src and --dst.*who, whom"):
        guessed(text)
    result, _ = guessed(text, edges={"src": "WHO", "dst": "whom", "id": "", "amount": ""})
    assert result.ignored == {"payments.csv": ["id", "amount"]}


def test_column_of_few_values_is_no_account(guessed):
    rows = "".join(f"web,c{n},m{n},{n},{n % 2}\n" for n in range(9))
    file = guessed(f"source,customer,merchant,time,target\n{rows}")[1].edges.file
    assert (file.src, file.dst) == ("customer", "merchant")


def test_second_file_with_verdicts_under_another_name_is_not_taken_for_frauds(guessed):
    with pytest.raises(ConfigError, match="outcome may be the label"):
        guessed("src,dst,time\na,b,1\n", "account,outcome\na,yes\nb,no\n")


def test_licit_labels_with_no_date_wait_as_long_as_frauds_do(guessed, tmp_path):
    _, config = guessed("src,dst,time,fraud,reported_at\na,b,1,1,11\na,b,2,0,\n")
    [labels] = open_file_source(tmp_path / "payments.csv", config).rows("labels")
    assert labels["known_at"].to_pylist() == [11, 12]


@pytest.mark.parametrize(
    ("time", "hints", "ticks"),
    [
        ("3", {}, 3),
        ("3", {"window": "1h"}, 3_000_000),
        ("1700000000", {}, 1700000000_000000),
        ("1700000000123", {}, 1700000000_123000),
        ("19700102", {}, DAY),
        ("25570.5", {}, DAY * 3 // 2),
    ],
)
def test_steps_are_told_from_epoch_times_and_dates(guessed, time, hints, ticks):
    result, config = guessed(f"src,dst,time\na,b,{time}\n", **hints)
    assert (result.export.bounds[0], config.axis.stepped) == (ticks, ticks == 3)


def test_date_and_time_of_day_are_joined_and_their_order_kept(guessed):
    result, config = guessed("Date,Time,Payer,Payee\n13/01/1970,12:00,a,b\n")
    assert (result.export.bounds[0], config.edges.file.date_order) == (DAY * 25 // 2, "dmy")


def test_overlapping_ids_of_different_kinds_get_prefixes(guessed, tmp_path):
    text = "customer,terminal,time\n42,7,1\n7,42,2\n"
    _, config = guessed(text, "terminal_id\n7\n")
    assert (config.edges.file.src_prefix, config.labels.file.id_prefix) == (
        "customer:",
        "terminal:",
    )
    assert open_file_source(tmp_path / "payments.csv", config).stray_labels == 0
    assert guessed(text, edges={"src_prefix": ""})[1].edges.file.dst_prefix == ""
    result, config = guessed(text.replace("customer,terminal", "sender,receiver"))
    assert config.edges.file.src_prefix == ""
    assert "prefix" not in str(result.notes)
    result, _ = guessed(text.replace("terminal", "item"), edges={"dst": "item"})
    assert "2 ids are in both customer and item" in str(result.notes)


def test_features_are_numbers_or_categories_and_never_the_label(guessed):
    text = "src,dst,time,age,channel,mcc,branch,floor,fraud\na,b,1,31,web,5411,007,2,1\n"
    _, config = guessed(text, features=["AGE", "channel", "mcc", "branch"], categories=["floor"])
    assert config.edges.features == ("age",)
    assert config.edges.categories == ("channel", "mcc", "branch", "floor")
    with pytest.raises(ConfigError, match="fraud gives the label away"):
        guessed(text, features=["fraud"])


@pytest.mark.parametrize(
    ("listing", "task", "unlabelled"),
    [
        ("txn_id\nt1\n", "edge", "licit"),
        ("id,fraud\nt1,1\nt2,0\n", "edge", "unknown"),
        ("id,fraud\na,1\n", "node", "licit"),
        ("nodeid,isFraud,fraudStep\na,1,3\nb,0,-1\n", "node", "unknown"),
    ],
)
def test_second_file_labels_edges_or_accounts(guessed, listing, task, unlabelled):
    result, config = guessed("id,src,dst,time\nt1,a,b,1\nt2,a,b,2\n", listing)
    assert (config.task, config.labels.unlabelled) == (task, unlabelled)
    assert (result.export.stray_labels, config.labels.file.known_at) == (0, "")


def test_labels_on_edges_need_their_ids(guessed):
    with pytest.raises(ConfigError, match=re.escape("Give --id")):
        guessed("src,dst,time\na,b,1\n", "txn_id\n1\n")


def test_reporting_delay_sets_maturity_and_how_long_edges_are_remembered(guessed):
    text = "id,src,dst,time\nt1,a,b,2024-01-01\nt2,a,b,2024-01-02\n"
    _, config = guessed(text, "txn_id,reported_at\nt1,2024-04-10\n")
    assert (config.labels.mature_after, config.history.label_horizon) == ("100d", "200d")


@pytest.mark.parametrize("window", [None, "1m", "1h", "7d", "365d"])
@pytest.mark.parametrize(
    ("reported", "delay"),
    [("2024-02-29", ""), ("2025-06-01", ""), ("", "400d"), ("2024-01-05", "400d")],
)
def test_history_outlasts_every_label_delay(guessed, window, reported, delay):
    text = "id,src,dst,time\nt1,a,b,2024-01-01\nt2,a,b,2024-01-02\n"
    listing = f"txn_id,reported_at\nt1,{reported}\n" if reported else "txn_id\nt1\n"
    _, config = guessed(text, listing, window=window, labels={"delay": delay} if delay else {})
    assert horizon_warning(config) is None
    longest = config.labels.delay_ticks(config.axis) or 0
    assert config.history_config.label_horizon >= config.spec.count(longest)


@pytest.mark.parametrize("window", [None, "1", "7", "1000"])
def test_history_outlasts_maturity_on_a_stream_of_steps(guessed, window):
    text = "id,src,dst,step\nt1,a,b,1\nt2,a,b,2\n"
    _, config = guessed(text, "txn_id,reported_at\nt1,5000\n", window=window)
    assert config.labels.mature_after and horizon_warning(config) is None


@pytest.mark.parametrize(
    ("span", "edges", "moments", "unit", "length"),
    [
        (183 * DAY, 10**6, 10**6, "s", "1d"),
        (2 * DAY, 10**5, 10**5, "s", "1h"),
        (10 * DAY, 10**5, 10, "s", "1d"),
        (1_900 * DAY, 35_000, 35_000, "s", "7d"),
        (300 * DAY, 900, 900, "s", "7d"),
        (0, 1, 1, "s", "1d"),
        (148, 10**5, 149, "step", 1),
        (15 * 10**6, 10**6, 10**6, "step", 50_000),
    ],
)
def test_window_suits_the_span(span, edges, moments, unit, length):
    assert (
        format_duration(window_length(span, edges, moments, TimeAxis(unit)), TimeAxis(unit))
        == length
    )


def edges_of(result, *names):
    return [
        tuple(row[name] for name in names) for row in next(result.export.rows("edges")).to_pylist()
    ]


def test_accounts_under_one_name_are_joined_to_their_banks(guessed):
    text = "Timestamp,From Bank,Account,To Bank,Account,Amount Paid\n"
    text += "2022/09/01 00:20,010,A1,020,B2,50.00\n"
    assert edges_of(guessed(text)[0], "src", "dst", "amount") == [("010/A1", "020/B2", 50)]
    named = guessed(text, edges={"src": "account", "dst": "Account.1"})[0]
    assert edges_of(named, "src", "dst") == [("A1", "B2")]
    with pytest.raises(
        ConfigError, match=re.escape("Give --time with the one that is meant: time, time.1")
    ):
        guessed("src,dst,time,time\na,b,1,2\n")


@pytest.mark.parametrize(
    ("header", "row", "clock"),
    [
        ("Year,Month,Day", "2019,8,20", "00:00"),
        ("Year,Month,Day,Time", "2019,08,20,06:21", "06:21"),
        ("tx_day,tx_month,tx_year,hour,minute", "20,8,2019,6,21", "06:21"),
        ("yr,mon,day_of_month", "19,8,20", "00:00"),
        ("Year,Month,Day", "2019,Aug,20", "00:00"),
        ("Year,Month,Day,created_at", "1999,1,1,2019-08-20 06:21", "06:21"),
        ("cleared", "2019-08-20 06:21", "06:21"),
    ],
)
def test_a_date_in_several_columns_or_under_any_name(guessed, header, row, clock):
    result, config = guessed(f"User,Merchant,{header},Amount\n0,m1,{row},$9.50\n")
    assert config.axis.format_one(result.export.bounds[0]).startswith(f"2019-08-20T{clock}")


def test_a_day_of_the_month_is_never_a_step(guessed):
    with pytest.raises(ConfigError, match="has a part of a date in Month, Day"):
        guessed("User,Merchant,Month,Day\n0,m1,8,20\n")


@pytest.mark.parametrize("cards", [3, 9])
def test_guesses_hold_for_the_whole_of_a_sorted_file(guessed, monkeypatch, cards):
    monkeypatch.setattr("deftstream.streams.ingest.files.table_reader._BATCH_CELLS", 500)
    users = [0] * 400 + list(range(50)) * 4
    rows = "".join(f"{n % 300},{u},{n % cards},m{n % 2},{n}\n" for n, u in enumerate(users))
    with pytest.raises(ConfigError, match="300 rows repeat an earlier id"):
        guessed(text := f"id,User,Card,Merchant,step\n{rows}")
    result, config = guessed(text, edges={"id": ""})
    assert config.edges.file.src == "User"
    assert "Merchant has only about 2 values" in str(result.notes)


@pytest.mark.parametrize(("ours", "theirs"), [("auth_ref", "auth_ref"), ("rrn", "original")])
def test_an_id_that_two_files_share_is_found_by_its_values(guessed, ours, theirs):
    rows = "".join(f"{n},X{n},c{n},m{n},2024-01-0{n}T10:00:00Z\n" for n in range(1, 9))
    listing = f"id,customer,{theirs},dispute_date\n1,c5,X5,2024-01-20\n2,c7,X7,2024-01-21\n"
    result, config = guessed(f"id,{ours},customer,merchant,auth_ts\n{rows}", listing)
    labels = next(result.export.rows("labels"))
    assert (config.task, config.edges.file.id, labels["id"].to_pylist()) == (
        "edge",
        ours,
        ["X5", "X7"],
    )
    assert config.labels.file.known_at == "dispute_date"


@pytest.mark.parametrize(
    ("header", "cells", "hints", "note"),
    [
        ("Payout", ["5"], {}, "No column's name suggests an amount"),
        ("Amount Received,Amount Sent", ["5,6"], {}, "The amount is Amount Sent"),
        (
            "device_id",
            list(map(str, range(300))),
            {"features": ["device_id"]},
            "give it to --links",
        ),
    ],
)
def test_notes(guessed, header, cells, hints, note):
    rows = "".join(f"a,b,1,{each}\n" for each in cells)
    assert note in " ".join(guessed(f"src,dst,time,{header}\n{rows}", **hints)[0].notes)


def test_ids_that_differ_only_in_form_are_one_in_a_new_home(guessed):
    text = "src,dst,time\n0xab12,Bob,1\n0xaB12,BOB,2\n"
    result, config = guessed(text)
    assert config.edges.normalise_ids and edges_of(result, "src") == [("0xab12",)] * 2
    assert "'0xaB12' is read as '0xab12'" in (notes := " ".join(result.notes))
    assert "'BOB' and 'Bob'" in notes
    assert edges_of(guessed(text, normalise_ids=False)[0], "src") == [("0xab12",), ("0xaB12",)]


def test_one_strange_verdict_does_not_make_every_row_a_fraud(guessed):
    payments = "src,dst,time\na,b,1\n"
    with pytest.raises(ConfigError, match="outcome may be the label"):
        guessed(payments, "account,outcome\na,confirmed_fraud\nb,cleared\nc,inconclusive\n")
    with pytest.raises(ConfigError, match="status may say which rows are frauds"):
        guessed(payments, "account,status\na,won\nb,lost\n")


@pytest.mark.parametrize("row", ["45376,0.5", "2024-03-25,1899-12-30 12:00:00", "20240325,120000"])
def test_a_time_of_day_in_disguise_is_joined_to_its_date(guessed, row):
    result, _ = guessed(f"src,dst,Date,Time\na,b,{row}\n")
    assert result.export.bounds[0] == 1_711_368_000 * 10**6


def test_accounts_that_only_their_banks_tell_apart(guessed):
    text = "from_bank,from_account,to_bank,to_account,time\n010,A1,020,A1,1\n"
    [edge] = next(guessed(text)[0].export.rows("edges")).to_pylist()
    assert (edge["src"], edge["dst"]) == ("010/A1", "020/A1")
    assert guessed(text.replace("020,A1", "020,B2"))[1].edges.file.src == "from_account"


def test_a_statements_columns_of_money_are_no_accounts(guessed):
    text = "Date,Account,Payee,Debit,Credit\n2024-01-31,a,b,6.37,0.00\n2024-02-01,a,c,0.00,9.15\n"
    file = guessed(text)[1].edges.file
    assert (file.src, file.dst) == ("Account", "Payee")
