"""A home of card payments in which each side spells a card its own way."""

import csv

import pytest

from deftstream.pipeline.archive import archived_forms
from deftstream.pipeline.config import Home
from deftstream.pipeline.maintenance import Conversion
from deftstream.pipeline.policies import RulesWatcher
from deftstream.streams.records import columns
from tests.support import config_of

CARD = "4111111111111111"
SPELLINGS = [CARD, "4111-1111-1111-1111", "4111 1111 1111 1111"]
RULES = """[lists]
stolen = "stolen.csv"

[[rules]]
name = "stolen"
when = "src IN stolen"
action = "BLOCK"

[[rules]]
name = "night"
when = "hour(local_time) < 5 AND hour(time) > 5"
action = "review"
"""


@pytest.fixture
def home(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    payers = [*SPELLINGS, "5555555555554444"] * 10
    rows = [
        f"t{n},2024-03-{1 + n // 2:02} {n % 2 * 9 + 3:02}:00,{payer},shop,5"
        for n, payer in enumerate(payers)
    ]
    (tmp_path / "p.csv").write_text("\n".join(["id,time,payer,payee,amount", *rows]))
    cli.json("init", "p.csv", "--src-prefix", "card-", "--timezone", "Asia/Tokyo", "--window", "1d")
    (cli.home / "rules.toml").write_text(RULES)
    (cli.home / "stolen.csv").write_text(f"{SPELLINGS[1]}\n")
    return Home(cli.home)


def test_a_file_is_scored_by_the_rules_alone_with_one_form_for_each_card(cli, home, tmp_path):
    assert cli.json("score", "p.csv", "--out", "out.csv", "--at", "arrival")["model"] is None
    with (tmp_path / "out.csv").open() as file:
        rows = [(each["src"], each["action"], each["rules"]) for each in csv.DictReader(file)]
    by_night, by_day = (
        (f"card-{CARD}", "block", "stolen,night"),
        (f"card-{CARD}", "block", "stolen"),
    )
    assert rows == [by_night, by_day, by_night, ("card-5555555555554444", "allow", "")] * 10
    home.rules_file(home.config()).unlink()
    assert "no champion" in cli.refusal("score", "p.csv", "--out", "out.csv")


def test_check_and_status_say_what_is_held(cli, home):
    assert "For Asia/Tokyo, write local_time" in cli.run("rules", "check").out
    RulesWatcher(home, home.config(), print)
    (cli.home / "rules.toml").unlink()
    assert "has lost the rules 'stolen', 'night'" in cli.refusal("rules", "check")
    assert "has lost the rules" in cli.run("status", "--json").out


@pytest.mark.parametrize("form", [False, True, "all"])
def test_a_search_finds_every_spelling_that_a_home_may_have_stored(form):
    config = config_of(edges={"normalise_ids": form, "message": {"src_prefix": "card-"}})
    stored = {f"card-{each}" for each in (SPELLINGS[:1] if form == "all" else SPELLINGS)}
    for typed in SPELLINGS:
        assert set(archived_forms(f"card-{typed}", config)) == stored
        assert set(archived_forms(f"{typed} ", config)) > stored


def test_a_rebuild_joins_the_spellings_behind_their_prefix():
    old, new = (
        config_of(edges={"normalise_ids": form, "message": {"src_prefix": "card-"}})
        for form in (True, "all")
    )
    src = [f"card-{each}" for each in SPELLINGS]
    edges = columns.build("edges", id=list("abc"), src=src, dst=SPELLINGS, time=[0] * 3)
    converted = Conversion(old, new).convert("edges", edges).select(["src", "dst"]).to_pylist()
    assert converted == [{"src": f"card-{CARD}", "dst": CARD}] * 3


@pytest.mark.parametrize("entry", [f"'{SPELLINGS[1]}", f"'{CARD}'"])
def test_a_card_that_is_marked_as_text_matches(cli, home, entry):
    (cli.home / "stolen.csv").write_text(f"{entry}\n")
    assert cli.json("rules", "test", "p.csv")["rules"][0]["fired"]["payments"] == 30


@pytest.mark.parametrize(
    ("entry", "words"),
    [
        ("4.111111111111111E15", "has rounded"),
        (f"{CARD}|stolen", "more than a card"),
        (f"{SPELLINGS[1]} stolen 2024-03-01", "more than a card"),
        (f"stolen {CARD}", "more than a card"),
        (f'["{CARD}"]', "more than a card"),
        ("cus_17 # lost", "a line of its own"),
        ("", "has no entries"),
    ],
)
def test_a_list_that_could_never_match_is_refused(cli, home, entry, words):
    (cli.home / "stolen.csv").write_text(f"{entry}\n")
    assert words in cli.refusal("rules", "check")
    assert words in cli.refusal("score", "p.csv", "--out", "scores.csv")


@pytest.mark.parametrize(
    "condition",
    [
        "dst BETWEEN '203.0.113.1' AND '203.0.113.100'",
        "dst LIKE '203.0.113.0/24'",
        "src LIKE '41*'",
    ],
)
def test_a_range_that_would_be_read_as_text_is_refused(cli, home, condition):
    (cli.home / "rules.toml").write_text(RULES.replace("src IN stolen", condition))
    assert "network" in cli.refusal("rules", "check")
