"""An id matches however a payment, a list or a condition spells it, whatever the home stores."""

import msgspec
import numpy as np
import pytest

from deftstream.pipeline.archive import decode_versioned
from deftstream.pipeline.conditions import Values
from deftstream.pipeline.config import Rule, SettingError
from deftstream.pipeline.engine import Policy, PolicyDefinition
from deftstream.pipeline.engine.policy import NO_MODEL
from deftstream.streams.records import in_form
from tests.support import aggregate, config_of, policy_of

PREFIXES = {"src_prefix": "acct-", "dst_prefix": "shop:"}
CARDS = ["4111111111111111", "4111 1111 1111 1111", "4111-1111-1111-1111"]
IBANS = ["GB82WEST12345698765432", "gb82 west 1234 5698 7654 32", "GB82-WEST-1234-5698-7654-32"]
MAILS = ["anna@example.com", "Anna@Example.COM"]
IPV4 = ["203.0.113.7", "::ffff:203.0.113.7"]
IPV6 = ["2001:db8::1", "2001:0DB8:0:0:0:0:0:1"]
OTHERS = ["5555555555554444", "4111-11", "203.0.114.7", "2001:db9::1", "gb82 west", "anna"]
IDS = [*CARDS, *IBANS, *MAILS, *IPV4, *IPV6, *OTHERS]


def fired(policy, **columns):
    count = len(next(iter(columns.values())))
    values = Values(count, lambda name: columns[name.name])
    return policy.decide(values, np.full(count, np.nan), NO_MODEL).fired[0].tolist()


@pytest.fixture(params=[False, True, "all"])
def matching(request):
    config = config_of(edges={"normalise_ids": request.param, "message": PREFIXES})
    stored = [f"acct-{in_form(id, request.param)}" for id in IDS]

    def matching(condition, *entries):
        policy = policy_of(config, condition, listed=entries)
        one_by_one = [fired(policy, src=[id])[0] for id in stored]
        assert fired(policy, src=stored * 3) == one_by_one * 3
        return [id for id, hit in zip(IDS, one_by_one, strict=True) if hit]

    return matching


@pytest.mark.parametrize("spellings", [CARDS, IBANS, MAILS, IPV4, IPV6], ids=lambda each: each[0])
def test_any_spelling_finds_all(matching, spellings):
    for id in spellings:
        assert matching("src IN listed", id) == matching("src IN listed", f"acct-{id}") == spellings
        assert matching(f"src = '{id}'") == matching(f"src LIKE '{id}'") == spellings
        assert matching(f"upper(src) = '{id.upper()}'") == spellings
        assert len(matching("src NOT IN listed", id)) == len(IDS) - len(spellings)


@pytest.mark.parametrize(
    ("entry", "found"),
    [
        ("203.0.113.0/24", IPV4),
        ("203.0.113.9/255.255.255.0", IPV4),
        ("203.0.113.7/32", IPV4),
        ("203.0.113.5 - 203.0.114.6", IPV4),
        ("::ffff:203.0.113.0/120", IPV4),
        ("203.0.113.8/29", []),
        ("2001:DB8::/32", IPV6),
        ("0.0.0.0/0", [*IPV4, "203.0.114.7"]),
    ],
)
def test_a_network_stands_for_its_addresses(matching, entry, found):
    assert matching("src IN listed", entry) == matching(f"src = '{entry}'") == found


@pytest.mark.parametrize(
    ("condition", "found"),
    [
        ("src LIKE 'GB%'", IBANS),
        ("src LIKE 'GB82 WEST%'", IBANS),
        ("src LIKE 'acct-GB__WEST%'", IBANS),
        ("starts_with(src, 'gb82 west 12')", IBANS),
        ("src ILIKE 'ACCT-gb82 w%'", [*IBANS, "gb82 west"]),
        ("src LIKE '4111-11%'", [*CARDS, "4111-11"]),
        ("src LIKE '411111%' OR src LIKE '% 1111'", CARDS),
        ("src LIKE '%@Example.com'", MAILS),
        ("src LIKE '2001:0DB8:%'", IPV6),
        ("src LIKE 'Anna'", []),
        ("src LIKE 'a%'", [*MAILS, "anna"]),
        ("length(src) = 16", [*CARDS, *MAILS, "5555555555554444"]),
    ],
)
def test_a_pattern_or_a_function_sees_the_id_as_its_user_does(matching, condition, found):
    assert matching(condition) == found


def test_a_long_list_matches_as_a_short_one(matching):
    filling = [f"id-{n}" for n in range(20_001)]
    assert matching("src IN listed", *filling, CARDS[1], "2001:db8::/32") == [*CARDS, *IPV6]


def test_a_prefix_still_tells_accounts_apart():
    config = config_of(edges={"message": PREFIXES}, stream={"task": "node"})
    ids = ["acct-42", "shop:42", "shop:7"]
    assert fired(policy_of(config, "id = 42"), id=ids) == [True, True, False]
    assert fired(policy_of(config, "id = 'shop:42'"), id=ids) == [False, True, False]
    assert fired(policy_of(config, "id LIKE 'shop:%'"), id=ids) == [False, True, True]
    alike = config_of(edges={"message": {"src_prefix": "c"}})
    for condition in ("src = 'c1'", "src LIKE 'c1%'"):
        assert fired(policy_of(alike, condition), src=["cc1", "cc2"]) == [True, False]
    with pytest.raises(SettingError, match="different prefixes"):
        policy_of(config_of(edges={"message": PREFIXES}), "src = dst")


def test_a_feature_is_the_decimal_that_it_came_as():
    most = aggregate("most", "src", "max", "f", "1d")
    config = config_of(edges={"features": ["f"]}, aggregates=[most])
    given = [0.7, 1_234_567.89]
    stored = {"f": np.float32(given), "most": np.float32(given), "amount": np.array(given)}
    for condition in ("f * 100 >= 70", "most >= 0.7", "amount = f", "f IN (0.7, 1234567.89)"):
        assert fired(policy_of(config, condition), **stored) == [True, True], condition


@pytest.mark.parametrize(
    ("condition", "found"),
    [
        ("src IN listed", [False, False, True]),
        ("src LIKE 'acct%' AND length(src) = 16", [False, True, False]),
        ("src LIKE '4%' OR upper(src) = 'x' OR hour(time) > 23", [False] * 3),
        ("f * 100 >= 70", [False] * 3),
        ("f >= 0.7", [True] * 3),
    ],
)
def test_an_archived_policy_of_dialect_1_decides_as_it_did(condition, found):
    lists = {"listed": ["203.0.113.0/24", CARDS[2]]}
    stored = {"rules": [Rule("r", condition, "block")], "lists": lists, "aggregates": {}}
    json = msgspec.json.encode(stored | {"prefixes": {"src": "acct-", "dst": ""}, "v": 1})
    definition = decode_versioned(json, PolicyDefinition, "The policy")
    policy = Policy(definition, config_of(edges={"features": ["f"], "normalise_ids": True}))
    src = [f"acct-{id}" for id in (CARDS[0], IPV4[0], CARDS[2])]
    assert fired(policy, src=src, f=np.float32([0.7] * 3), time=np.zeros(3)) == found


def test_every_percentage_reaches_its_own_limit():
    config, shares = config_of(edges={"features": ["f"]}), np.float32(np.arange(1, 100) / 100)
    for percent in range(1, 100):
        assert sum(fired(policy_of(config, f"f * 100 >= {percent}"), f=shares)) == 100 - percent


@pytest.mark.parametrize(
    "condition", ["dst LIKE 'shop%'", "starts_with(dst, 'shop')", "dst LIKE '%:42'"]
)
def test_a_pattern_may_name_a_part_of_the_prefix(condition):
    assert fired(policy_of(config_of(edges={"message": PREFIXES}), condition), dst=["shop:42"]) == [
        True
    ]


def test_two_long_terms_that_begin_alike_are_not_taken_for_one():
    start = " + ".join(["amount * 0"] * 10)
    policy = policy_of(config_of(), f"{start} + amount > 10 AND {start} - amount < 5")
    assert fired(policy, amount=np.array([11.0, 9.0])) == [True, False]
