"""`init` stops where a file is ambiguous, and each flag that it names gives the right edges."""

import json
import re
import tomllib
from pathlib import Path

import pytest

from deftstream.pipeline.config import Home
from deftstream.pipeline.sources import decoder_for, encoder_for, open_file_source
from tests.support import batch

DAY = "2024-03-25"


@pytest.fixture
def init(cli):
    """Gives a file's edges as `sample` shows them after `init`, or else the error."""

    def init(text, *flags, labels=None, show=("src", "dst", "amount")):
        Path("a.csv").write_text(text.replace("@", DAY))
        if labels:
            Path("labels.csv").write_text(labels)
            flags = (*flags, "--labels", "labels.csv")
        if (result := cli.run("init", "a.csv", "--force", *flags)).code:
            assert result.code == 2 and "Traceback" not in result.err
            return result.err
        init.said, init.sample = result.out, cli.json("sample", "a.csv")
        return [tuple(edge.get(name) for name in show) for edge in init.sample["examples"]]

    return init


def amounts(*numbers):
    return [("a", "b", each) for each in numbers]


CURRENCIES = "src,dst,time,amount,ccy\na,b,@,10.50,EUR\na,b,@,100,GBP\n"
MINOR = "src,dst,time,amount,ccy\na,b,@,300000,jpy\na,b,@,12500,kwd\na,b,@,5000,usd\n"
AT_PAR = ("--rates", "JPY=1,KWD=1,USD=1")
SIGNED = "account,payee,date,amount\na,b,@,-9000.00\na,c,@,20.00\n"
PENDING = "id,src,dst,time,amount,note\nt,a,b,@,10,pending\nt,a,b,2024-03-26,12,posted\n"
MASKED = (
    "Card Number,Expiry,Merchant,time\n************4242,01/27,m,@\n************4242,02/27,m,@\n"
)

# A file, the words with which `init` stops, and the edges under each choice of flags.
DOUBTS = {
    "currencies": (
        CURRENCIES,
        "ccy has several currencies or units (EUR, GBP)",
        {
            ("--currency", "ccy", "--rates", "EUR=1,GBP=1.17"): amounts(10.5, 117),
            ("--rates", "EUR=1,GBP=1.17"): amounts(10.5, 117),
            ("--currency", ""): amounts(10.5, 100),
        },
    ),
    "symbols": (
        "src,dst,time,amount\na,b,@,€5\na,b,@,£10\n",
        "amount has several currencies",
        {("--currency", "amount", "--rates", "€=1,£=2"): amounts(5, 20)},
    ),
    "codes under any name": (CURRENCIES.replace("ccy", "monnaie"), "monnaie has several", {}),
    "assets": (
        "from,to,time,value,tokenSymbol\na,b,@,0.5,WETH\na,b,@,7,USDT\n",
        "tokenSymbol has several currencies or units",
        {("--currency", "tokenSymbol", "--rates", "WETH=2000,USDT=1"): amounts(1000, 7)},
    ),
    "cents": (
        "src,dst,time,amount_cents\na,b,@,1999\n",
        "seems to be in minor units",
        {("--amount-scale", "0.01"): amounts(19.99), ("--amount-scale", "1"): amounts(1999)},
    ),
    "payments out are negative": (
        SIGNED,
        "amount has negative amounts",
        {
            ("--negative", "debit"): [("a", "b", 9000), ("c", "a", 20)],
            ("--negative", "payment"): [("a", "b", 9000), ("a", "c", 20)],
            ("--negative", "refund"): [("a", "b", -9000), ("a", "c", 20)],
        },
    ),
    "two rows for a transfer": (
        "id,src,dst,time,amount\nx2,A,C,@,-9000\nx2,C,A,@,9000\n",
        "amount has negative amounts",
        {("--negative", "debit"): [("A", "C", 9000)]},
    ),
    "two rows with no id, for each of two transfers": (
        "src,dst,time,amount\n" + "C,A,@,90\nA,C,@,-90\n" * 2,
        "amount has negative amounts",
        {("--negative", "debit"): [("A", "C", 90)] * 2},
    ),
    "sides beside a payer": (
        "from,to,time,amount,CdtDbtInd\na,b,@,5,DBIT\na,b,@,6,CRDT\n",
        "CdtDbtInd may mark credits",
        {
            ("--direction", "CdtDbtInd"): [("a", "b", 5), ("b", "a", 6)],
            ("--direction", ""): amounts(5, 6),
        },
    ),
    "sides that may be kinds of card": (
        "customer,shop,time,amount,type\na,b,@,5,debit\na,b,@,6,credit\n",
        "type may mark credits",
        {("--direction", ""): amounts(5, 6)},
    ),
    "sides in unknown words": (
        "account,payee,time,amount,direction\na,b,@,5,1\na,b,@,6,2\n",
        "in unknown words (1, 2)",
        {("--direction", ""): amounts(5, 6)},
    ),
    "credits beside a payer": (
        "src,dst,time,Amount In,Amount Out\na,b,@,,5\na,b,@,6,\n",
        "Amount In may mark credits",
        {
            ("--amount", "Amount Out", "--credit", "Amount In"): [("a", "b", 5), ("b", "a", 6)],
            ("--amount", "Amount Out", "--credit", ""): amounts(5, None),
        },
    ),
    "pending, then posted": (
        PENDING,
        "1 rows repeat an earlier id with other values",
        {("--id", "id"): amounts(10), ("--id", ""): amounts(10, 12)},
    ),
    "pending, under an unusual id": (
        PENDING.replace("id,", "uetr,").replace("note", "status"),
        "may come again in a later row",
        {("--id", "uetr"): amounts(10, 12), ("--id", ""): amounts(10, 12)},
    ),
    "a masked card": (
        MASKED,
        "Card Number is masked",
        {("--src", "Card Number+Expiry"): [(f"{'*' * 12}4242/0{n}/27", "m", None) for n in (1, 2)]},
    ),
    "a thousand or one": (
        "src;dst;time;amount\na;b;@;9.500 €\n",
        "could have a decimal mark or a thousands mark",
        {("--decimal", ","): amounts(9500), ("--decimal", "."): amounts(9.5)},
    ),
    "a row of totals": (
        "id,src,dst,time,amount,label\n1,a,b,@,5,1\n2,a,b,@,6,1\nTotal,,,,11,2\n",
        "row 4 seems to be a row of totals",
        {("--skip-bad-rows",): amounts(5, 6)},
    ),
}


@pytest.mark.parametrize("name", DOUBTS)
def test_init_stops_and_each_flag_that_it_names_works(init, name):
    text, words, choices = DOUBTS[name]
    assert words in (refusal := init(text))
    for flags, edges in choices.items():
        assert all(flag in refusal for flag in flags if flag.startswith("--"))
        assert init(text, *flags) == edges


@pytest.mark.parametrize(
    ("text", "edges"),
    [
        ("Account,Counterparty,Date,Amount,CdtDbtInd\na,b,@,5,DBIT\na,b,@,6,CRDT\n", None),
        ("Account,Payee,Date,Amount,Dr/Cr\na,b,@,-5,D\na,b,@,6,C\n", None),
        ("Account,Payee,Date,Debit,Credit\na,b,@,5,\na,b,@,,6\n", None),
        ("Account,Payee,Date,Paid in,Paid out\na,b,@,0.00,5.00\na,b,@,6.00,0.00\n", None),
        ("card,shop,time,amount,funding\na,b,@,5,debit\na,b,@,6,credit\n", amounts(5, 6)),
        ("customer,shop,time,amount,country\na,b,@,5,CR\n", amounts(5)),
        ("src,dst,time,amount,Steuersatz\nX12,b,@,5,19\n", [("X12", "b", 5)]),
        ("Debit,Credit,time,amount\n10,20,@,5\n", [("10", "20", 5)]),
        ("src,dst,time,amount,ccy\na,b,@,5,eur.\na,b,@,6,EUR\n", amounts(5, 6)),
        (CURRENCIES.replace("amount", "amount_usd"), amounts(10.5, 100)),
        ("src,dst,time,amount_minor,ccy\na,b,@,12500,KWD\n", amounts(12.5)),
        ("id,src,dst,time,amount\n" + "t,a,b,@,5\n" * 2, amounts(5)),
        ("src,dst,time,amount\n" + "a,b,@,50\n" * 8 + "a,b,@,-5\n", amounts(*[50] * 8, -5)),
    ],
)
def test_what_a_file_does_tell_needs_no_flag(init, text, edges):
    assert init(text) == (edges or [("a", "b", 5), ("b", "a", 6)])


def test_another_currency_in_a_later_file_is_not_taken_for_the_first(cli, init):
    assert init(CURRENCIES.replace("GBP", "")) == init(CURRENCIES.replace("GBP", "EUR"))
    Path("b.csv").write_text(CURRENCIES.replace("@", DAY))
    assert "row 3: ccy 'GBP' names no currency in edges.rates" in cli.refusal("sample", "b.csv")


def test_minor_units_are_each_currencys_own(init):
    assert "give --minor-units" in init(MINOR, *AT_PAR)
    assert "0.01 is not the minor unit of JPY, KWD" in init(
        MINOR, *AT_PAR, "--amount-scale", "0.01"
    )
    assert init(MINOR, *AT_PAR, "--minor-units") == amounts(300_000, 12.5, 50)
    scaled = init(MINOR, *AT_PAR, "--amount-scale", "0.01", "--no-minor-units")
    assert scaled == amounts(3_000, 125, 50)
    assert "--rates" in init(MINOR, "--minor-units")
    assert "ISO 4217" in init(MINOR.replace("kwd", "btc"), "--minor-units", "--rates", "BTC=1")


@pytest.mark.parametrize(("size", "is_read"), [(1, True), (150, False)])
def test_yen_with_cents_and_of_the_usual_size_have_been_converted(init, size, is_read):
    rows = "".join(f"a,b,@,{n * size}.25,JPY\na,b,@,{n}.25,EUR\n" for n in range(1_000))
    assert isinstance(init(f"src,dst,time,amount,currency\n{rows}"), list) == is_read


@pytest.mark.parametrize(
    "mask", ["************4242", "411111XXXXXX4242", "•••• 4242", "xxxx-xxxx-xxxx-4242", "...4242"]
)
def test_a_fingerprint_is_the_account_and_a_masked_card_is_not(init, mask):
    for column in ("Card Fingerprint", "card_token"):
        rows = "".join(f"{mask},f{n},m,@\n" for n in range(3))
        assert init(f"Card,{column},Merchant,time\n{rows}", show=["src"]) == [
            (f"f{n}",) for n in range(3)
        ]


def test_times_are_in_the_zone_of_their_row(init):
    text = "id,src,dst,time,TimeZone\n1,a,b,@ 09:00,Asia/Tokyo\n2,a,b,@ 09:00,CET\n"
    labels = f"id,reported_at,TimeZone\n1,{DAY} 10:00,PDT\n"
    zoned = [(f"{DAY}T0{hour}:00:00.000000Z",) for hour in (0, 8)]
    assert init(text, labels=labels, show=["time"]) == zoned
    assert init.sample["label_examples"][0]["known_at"].startswith(f"{DAY}T17:00")
    theirs = text.replace("TimeZone", "user_timezone")
    assert "Give --zone 'user_timezone'" in init(theirs)
    assert init(theirs, "--zone", "user_timezone", show=["time"]) == zoned
    assert init(theirs, "--timezone", "Europe/Paris", show=["time"]) == zoned[1:] * 2


def test_dates_that_may_begin_with_their_year(init):
    text = "src,dst,time\na,b,24/03/05\na,b,24/03/06\n"
    assert "Give --date-order ymd" in init(text)
    assert init(text, "--date-order", "ymd", show=["time"])[0][0].startswith("2024-03-05")
    assert init("src,dst,time\na,b,24/03/24\na,b,25/03/24\n", show=["time"])[1][0].startswith(DAY)


def test_no_fraud_is_lost_as_a_header(init):
    text = "id,src,dst,time\nch_1,alice,b,@\nch_2,bob,b,@\n"
    init(
        text, labels="Psp Reference,Record Date,Record Type\nch_1,2024-03-30 10:00:00,Chargeback\n"
    )
    assert [(each["id"], each["label"]) for each in init.sample["label_examples"]] == [("ch_1", 1)]
    assert "seems to have no header" in init(text, labels="alice\nbob\n")
    assert "row 4 seems to be a row of totals" in init(
        text, labels="id,fraud\nch_1,1\nch_2,1\n,2\n"
    )


def test_a_label_on_either_row_of_a_transfer_is_on_its_one_edge(init):
    text = "id,account,counterparty,date,amount\nin,C,A,@,90\nout,A,C,@,-90\n"
    assert init(text, "--negative", "debit", labels="id\nin\n", show=["id"]) == [("out",)]
    assert [each["id"] for each in init.sample["label_examples"]] == ["out"]


def test_the_fields_that_every_row_has_are_required(cli, init):
    text = "src,dst,time,amount,age,mcc,device,ip\na,b,@,5,30,,d1,unknown\na,b,@,6,31,742,d2,i\n"
    init(text, "--features", "age,mcc", "--links", "device,ip")
    settings = tomllib.loads((cli.home / "deftstream.toml").read_text())
    assert settings["edges"]["required"] == ["amount", "age", "device"]


@pytest.mark.parametrize(
    ("text", "flags"),
    [
        ("src;dst;time;amount\na;b;20240325;9.500 €\na;b;20240326;0,50 €\n", ()),
        ("src;dst;time;amount\na;b;@;1999\n", ("--amount-scale", "0.01")),
        ("src;dst;time;amount\na;b;@;-90\na;b;@;20\n", ("--negative", "debit")),
        (MINOR.replace(",", ";"), (*AT_PAR, "--minor-units")),
        ("Account;Payee;Date;Debit;Credit;TZ\na;b;@ 09:00;5;;JST\na;b;@ 10:00;;6;CET\n", ()),
        ("Account;Payee;Date;Amount;Dr/Cr\na;b;@;5;D\na;b;@;6;C\n", ()),
    ],
)
def test_a_message_with_a_rows_fields_is_read_as_the_row_was_and_so_is_a_replay(
    cli, init, text, flags
):
    init(f"id;{text}".replace("\na;", "\nt#;a;").replace("#", "1", 1).replace("#", "2", 1), *flags)
    header, *rows = (line.split(";") for line in Path("a.csv").read_text().splitlines())
    config, names = Home(cli.home).config(), ["id", "src", "dst", "time", "amount"]
    [edges] = open_file_source(Path("a.csv"), config).rows("edges")
    as_rows = [json.dumps(dict(zip(header, row, strict=True))).encode() for row in rows]
    for messages in (as_rows, encoder_for(config).inputs("edges", edges)):
        decoded = decoder_for(config).decode("edges", batch(messages))
        assert decoded.rows.select(names).to_pylist() == edges.select(names).to_pylist()


def test_sample_shows_a_file_with_no_home_and_makes_none(cli):
    Path("a.csv").write_text(
        'id,Payer,Payee,Date,Amount,Fraud\nt1,007,b,25.03.2024,"1.234,50",ja\n'
    )
    printed = cli.run("sample", "a.csv").out
    assert re.search(r"t1 +007 +b +2024-03-25T00:00:00.000000Z +1234.5\n", printed)
    assert re.search(r"edge +t1 +1\n", printed) and not cli.home.exists()
    Path("a.csv").write_text(CURRENCIES.replace("@", DAY))
    assert "Such flags go to `deftstream init a.csv`" in cli.refusal("sample", "a.csv")


@pytest.mark.parametrize(
    "card",
    ["XXXX-XXXX-XXXX-4210", "XXXXXXXXXXXX4210", "4111-11XX-XXXX-4210", "xx4210", "Visa 4210"],
)
def test_a_masked_card_gives_way_to_its_fingerprint(init, card):
    text = f"Card Number,Fingerprint,Merchant,time\n{card},f1,m,@\n{card},f2,m,@\n"
    assert init(text, show=["src"]) == [("f1",), ("f2",)]
    assert "is masked" in init(text.replace("Fingerprint", "Other"))


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("account,payee,time,amount,type\na,b,@,1,CREDIT\na,b,@,2,DEBIT\na,b,@,3,FEE\n", "credits"),
        ("src,dst,time,amount,token\na,b,@,1.5,ETH\na,b,@,2,USDT\n", "several currencies"),
        ("src,dst,time,amount,cy\na,b,@,1.5,EUR\na,b,@,2,RMB\n", "several currencies"),
        ("src,dst,time,tz\na,b,@ 10:00,IST\na,b,@ 10:00,BST\n", "export it as"),
    ],
)
def test_a_stray_value_does_not_hide_what_a_column_is(init, text, words):
    assert words in init(text)


def test_other_spellings_of_units_and_zones(init):
    assert "whole number" in init(MINOR.replace("kwd", "KWD").replace("jpy", "JPY"), *AT_PAR)
    rates = "--rates", "EUR=1,GBP=2"
    assert init("src,dst,time,amount\na,b,@,€5\na,b,@,£10\n", *rates) == amounts(5, 20)
    numbered = "src,dst,time,amount,currency\na,b,@,5.5,978\na,b,@,10,826\n"
    assert init(numbered, *rates) == amounts(5.5, 20)
    sides = "account,payee,time,Debit (SEK),Credit (SEK)\na,b,@,5,\na,b,@,,6\n"
    assert init(sides) == [("a", "b", 5), ("b", "a", 6)]
    [(time,)] = init("src,dst,time,offset\na,b,@ 10:00,-08:00\n", show=["time"])
    assert time.startswith(f"{DAY}T18:00")
    assert init("src,dst,time,amount,offset\na,b,@ 10:00,5,17\n") == amounts(5)


@pytest.mark.parametrize("amount", [25, -25])
def test_a_file_of_debits_alone_turns_no_request_round(cli, init, amount):
    assert init("id,src,dst,time,amount\n1,a,b,@,-9000.00\n", "--negative", "debit")
    request = {"id": "p", "src": "stolen", "dst": "shop", "time": DAY, "amount": amount}
    decoder = decoder_for(Home(cli.home).config())
    edge, _ = decoder.decode_request(json.dumps(request).encode(), float("inf"))
    assert (edge.src, edge.dst, edge.amount) == ("stolen", "shop", 25)


PAYMENTS = "id,src,dst,time\nch_1,a,b,@\nch_2,a,b,@\nch_3,a,b,@\n"


@pytest.mark.parametrize(
    "labels",
    [
        "id,Record Type\nch_1,Chargeback\nch_2,ChargebackReversed\n",
        "id,state\nch_1,confirmed\nch_2,rejected\n",
        "id,status\nch_1,won\nch_2,won\n",
        "id,status\nch_1,lost\nch_2,\n",
    ],
)
def test_outcomes_are_never_all_taken_for_frauds(init, labels):
    assert "may say which rows are frauds" in init(PAYMENTS, labels=labels)


@pytest.mark.parametrize(
    ("later", "frauds"),
    [
        *((each, 1) for each in ("InformationSupplied", "SecondChargeback", "closed")),
        *((each, 0) for each in ("ChargebackReversed", "won", "withdrawn")),
    ],
)
def test_only_a_win_or_a_withdrawal_undoes_a_chargeback(cli, init, later, frauds):
    labels = f"id,status\nch_1,Chargeback\nch_1,{later}\n"
    assert init(PAYMENTS, "--illicit", "Chargeback", labels=labels, show=["id"])[0] == ("ch_1",)
    (cli.home / "rules.toml").write_text('[[rules]]\nname="all"\nwhen="TRUE"\naction="review"\n')
    result = cli.json("rules", "test", "a.csv")
    assert (
        result["rules"][0]["fired"]["frauds"] + result["rules"][0]["fired"]["young_frauds"]
        == frauds
    )
