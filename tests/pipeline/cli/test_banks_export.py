"""A bank's files, with statuses, currencies and accounts, from `init` to scores."""

import json
from dataclasses import replace

import pytest

from deftstream.pipeline.config import Home
from deftstream.pipeline.config.inputs import Message
from deftstream.pipeline.engine import Engine
from deftstream.pipeline.sources import decoder_for, encoder_for, open_file_source
from deftstream.streams.ingest.files import lookups
from deftstream.streams.ingest.serde import DecodedEdge
from tests.chaos.workers import wait_for
from tests.support import batch, policy_of

PAYMENTS = """\
payment_id,booked_at,debtor_iban,creditor_id,amount,currency,status
p1,2024-03-01T09:00:00Z,A1,shop,900,EUR,DECLINED
p2,2024-03-01T10:00:00Z,A1,shop,900,EUR,REVERTED
p3,2024-03-01T11:00:00Z,A1,A2,100,GBP,Authorised
p3,2024-03-01T12:00:00Z,A1,A2,63.20,GBP,COMPLETED
p4,2024-03-02T09:00:00Z,B1,A1,10,GBP,COMPLETED
p5,2024-03-03T09:00:00Z,A1,shop,-20,EUR,COMPLETED
"""
ACCOUNTS = """\
iban,customer_id,full_name,opened_on,age,risk_rating,closed_on
A1,C1,Ann,2024-02-20,30,high,2024-05-01
A2,C1,Ann,2020-01-01,30,low,
"""
RATES = "date,currency,rate\n2024-03-02,GBP,2\n"
FLAGS = ("--currency", "currency", "--rates", "EUR=1,GBP=1.25", "--window", "1d")


@pytest.fixture
def files(tmp_path):
    for name, text in {"payments": PAYMENTS, "accounts": ACCOUNTS, "rates": RATES}.items():
        (tmp_path / f"{name}.csv").write_text(text)
    return tmp_path


def init(cli, files, *flags):
    more = "--accounts", files / "accounts.csv", "--rates-file", files / "rates.csv"
    report = cli.json("init", files / "payments.csv", *FLAGS, *more, *flags)
    return report["settings"], Home(cli.home).config()


def edges_of(files, config):
    return DecodedEdge.rows_of(next(open_file_source(files / "payments.csv", config).rows("edges")))


def test_statuses_rates_and_accounts_are_read_from_the_flags_alone(cli, files):
    settings, config = init(cli, files)
    assert settings["edges"]["file"]["status"] == "status"
    assert {key: value for key, value in settings["accounts"].items() if key != "path"} == {
        **{"id": "iban", "owner": "customer_id", "features": ["age"]},
        **{"dates": ["opened_on"], "categories": ["risk_rating"]},
    }
    edges = edges_of(files, config)
    assert [(e.status, e.amount, e.original_amount, e.original_currency) for e in edges] == [
        ("declined", 900, 900, "EUR"),
        ("reversed", 900, 900, "EUR"),
        ("pending", 125, 100, "GBP"),
        ("completed", 79, 63.2, "GBP"),
        ("completed", 20, 10, "GBP"),
        ("refund", -20, -20, "EUR"),
    ]
    names = config.edge_features
    of_p4 = dict(
        zip(names.numbers + names.categories, edges[4].numbers + edges[4].categories, strict=True)
    )
    assert of_p4 == {
        **{
            "src.ours": 0,
            "src.age": None,
            "src.days_since_opened_on": None,
            "src.risk_rating": None,
        },
        **{
            "dst.ours": 1,
            "dst.age": 30,
            "dst.days_since_opened_on": 11.375,
            "dst.risk_rating": "high",
        },
        "same_owner": 0,
    }


@pytest.mark.parametrize(
    ("condition", "alerts"),
    [
        ("src.risk_rating = 'high' AND src.days_since_opened_on < 11", ["p1", "p2", "p3"]),
        ("same_owner = 1", ["p3"]),
        ("dst.ours = 1 AND original_currency = 'gbp' AND original_amount = 10", ["p4"]),
    ],
)
def test_rules_read_them(cli, files, condition, alerts):
    _, config = init(cli, files)
    engine = Engine(config, policy=policy_of(config, condition))
    results = map(
        engine.step, open_file_source(files / "payments.csv", config).windows(config.spec)
    )
    assert [id for each in results for id in each.alerts["id"].to_pylist()] == alerts


@pytest.mark.parametrize("message", [{}, {"src": "payer", "currency": "ccy"}])
def test_a_message_a_request_and_a_replay_give_the_same_edge_as_the_file(cli, files, message):
    _, config = init(cli, files)
    config = replace(config, edges=replace(config.edges, message=Message(**message)))
    header, *lines = PAYMENTS.splitlines()
    rows = [dict(zip(header.split(","), each.split(","), strict=True)) for each in lines]
    decoder, table = (
        decoder_for(config),
        next(open_file_source(files / "payments.csv", config).rows("edges")),
    )
    expected = DecodedEdge.rows_of(table)
    for messages in (
        [json.dumps(each).encode() for each in rows],
        encoder_for(config).inputs("edges", table),
    ):
        assert DecodedEdge.rows_of(decoder.decode("edges", batch(messages)).rows) == expected
        requests = [decoder.decode_edge(each, float("inf")) for each in messages]
        assert [each._replace(links=[]) for each in requests] == expected


def test_an_unusual_status_needs_its_meaning(cli, files):
    (files / "payments.csv").write_text(PAYMENTS.replace("DECLINED", "05"))
    assert "'05' is no usual one" in cli.refusal("init", files / "payments.csv", *FLAGS)
    named = (*FLAGS, "--status", "status")
    assert "status '05' is no status" in cli.refusal("init", files / "payments.csv", *named)
    assert "WORD=STATUS" in cli.refusal(
        "init", files / "payments.csv", *named, "--statuses", "05=no"
    )
    _, config = init(cli, files, "--status", "status", "--statuses", "05=declined")
    assert edges_of(files, config)[0].status == "declined"

    own = {"id": "1", "src": "a", "dst": "b", "time": "2024-03-01T09:00:00Z", "amount": 1}
    records = [own | {"status": "05"}, own | {"status": "06"}, {"id": "1", "status": "reversed"}]
    decoded = decoder_for(config).decode("edges", batch(records))
    assert decoded.rows["status"].to_pylist() == ["declined"]
    assert [each.reason for each in decoded.rejected] == ["invalid_field", "missing_field"]


def test_changed_files_are_taken_up_and_broken_ones_are_not(cli, files, monkeypatch):
    warnings = []
    monkeypatch.setattr(lookups.log, "warning", lambda *said: warnings.append(str(said)))
    monkeypatch.setattr(lookups, "_LOOK_EVERY_S", 0.02)
    decoder = decoder_for(init(cli, files)[1])
    request = {
        "id": "1",
        "src": "N1",
        "dst": "b",
        "time": "2024-04-01T00:00:00Z",
        "amount": "GBP 1",
    }

    def read():
        edge = decoder.decode_edge(json.dumps(request).encode(), float("inf"))
        return edge.amount, edge.categories[0]

    def save(name, text):
        (files / "draft").write_text(text)
        (files / "draft").replace(files / name)

    assert read() == (2, None)
    save("rates.csv", RATES + "2024-03-31,GBP,3\n2024-04-02,GBP,4\n")
    save("accounts.csv", ACCOUNTS + "N1,C2,Bo,2024-03-30,19,medium,\n")
    wait_for(lambda: read() == (3, "medium"), "the new files")
    save("rates.csv", RATES + "2024-03-31,GBP,-3\n")
    wait_for(lambda: "needs one positive rate" in "".join(warnings), "the warning")
    assert read() == (3, "medium")


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("accounts", ACCOUNTS + "A1,C9,Ann,2024-02-20,30,low,\n", "'A1' has several rows"),
        ("accounts", "a,b\nx,y\n", "none of its columns"),
        ("accounts", ACCOUNTS + ",C9,Ann,2024-02-20,30,low,\n", "row 4"),
        ("rates", "day,currency,rate\n2024-03-02,GBP,2\n", "no column 'date'"),
        ("rates", "date,currency,rate\n", "but no rows"),
        ("rates", RATES + "2024-03-02,GBP,3\n", "GBP needs one positive rate"),
    ],
)
def test_a_bad_file_is_refused_with_its_cause(cli, files, name, text, cause):
    (files / f"{name}.csv").write_text(text)
    more = "--accounts", files / "accounts.csv", "--rates-file", files / "rates.csv"
    assert cause in cli.refusal("init", files / "payments.csv", *FLAGS, *more)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_files_as_a_spreadsheet_saves_them_give_the_same_edges(cli, files, encoding):
    clean = edges_of(files, init(cli, files)[1])
    for name, text in (("accounts", ACCOUNTS + ACCOUNTS.splitlines()[1]), ("rates", RATES.title())):
        text = text.replace(",", ";").replace("\n", "\r\n").replace(";2\r", ";2,0\r") + "\r\n"
        (files / f"{name}.csv").write_bytes(text.encode(encoding))
    assert edges_of(files, init(cli, files, "--force")[1]) == clean


HISTORY = """\
iban,customer_id,valid_from,valid_to,age,risk_rating
A1,C1,{2},,31,high
A1,C1,{0},{1},30,low
A1,C1,{1},{2},30,medium
A2,C1,{2},,50,high
shop,C2,,,,low
"""


@pytest.mark.parametrize(
    ("dates", "ratings"),
    [
        (["2020-01-01", "2024-03-01", "2024-03-02"], ["low"] * 4 + ["medium", "high"]),
        (
            ["2020-01-01T00:00Z", "2024-03-01T10:00Z", "2024-03-02T08:00Z"],
            ["low"] + ["medium"] * 3 + ["high"] * 2,
        ),
    ],
)
def test_a_payment_gets_the_row_that_held_at_its_time(cli, files, dates, ratings):
    (files / "accounts.csv").write_text(HISTORY.format(*dates))
    settings, config = init(cli, files)
    assert settings["accounts"]["known_at"] == "valid_from"
    assert "dates" not in settings["accounts"]
    names, edges = config.edge_features, edges_of(files, config)
    rows = [
        dict(zip(names.numbers + names.categories, e.numbers + e.categories, strict=True))
        for e in edges
    ]
    ends = ["src" if each.src == "A1" else "dst" for each in edges]
    assert [row[f"{end}.risk_rating"] for row, end in zip(rows, ends, strict=True)] == ratings
    assert rows[0]["dst.risk_rating"] == "low"
    too_early = {"dst.ours": 1, "same_owner": 1, "dst.age": None, "dst.risk_rating": None}
    assert too_early.items() <= rows[2].items()

    header, *lines = (each.split(",") for each in PAYMENTS.splitlines())
    requests = (json.dumps(dict(zip(header, each, strict=True))).encode() for each in lines)
    decoded = [decoder_for(config).decode_edge(each, float("inf")) for each in requests]
    assert [each._replace(links=[]) for each in decoded] == edges


def test_columns_that_were_filled_in_after_the_frauds_are_left_out(cli, files):
    payments = [f"p{n},2024-03-{n % 28 + 1:02}T09:00Z,A{n},shop,5,{n < 12:d}" for n in range(400)]
    accounts = [
        f"A{n},{20 + n * 17 % 50},{'ab'[n % 2]},{'high' if n < 12 or n % 40 == 0 else 'low'},"
        f"{90 + n if n < 12 else n % 60},2020-01-01,2024-03-15"
        for n in range(400)
    ]
    (files / "payments.csv").write_text("\n".join(["id,time,src,dst,amount,fraud", *payments]))
    (files / "accounts.csv").write_text(
        "\n".join(["iban,age,branch,rating,points,opened_on,reviewed_on", *accounts])
    )
    report = cli.json("init", files / "payments.csv", "--accounts", files / "accounts.csv")
    kept = [report["settings"]["accounts"][key] for key in ("features", "categories", "dates")]
    assert kept == [["age"], ["branch"], ["opened_on"]]
    assert report["ignored"]["accounts.csv"] == ["rating", "points", "reviewed_on"]
    assert sum("so it is left out" in each for each in report["notes"]) == 3
