"""Which spellings are one id, and which stay two."""

import random
import re

import pytest

from deftstream.streams.records import MAY_CHANGE, canonical_id, in_form, printed_forms

SPELLINGS = {
    "4111111111111111": [
        "4111-1111-1111-1111",
        "4111 1111 1111 1111",
        "4111\xa01111\xa01111\xa01111",
        "4111\u20131111\u20131111\u20131111",
        "4111 - 1111 - 1111 - 1111",
        "4111.1111.1111.1111",
        "'4111111111111111",
    ],
    "378282246310005": ["3782 822463 10005", "3782-8224-6310-005"],
    "6205500000000000004": ["6205 5000 0000 0000 004"],
    "card:4111111111111111/7": ["card:4111-1111-1111-1111/7"],
    "GB82WEST12345698765432": ["GB82-WEST-1234-5698-7654-32", "gb82.west.123456.98765432"],
    "2001:db8::1": ["2001:0DB8:0:0:0:0:0:1", "2001:DB8::0001", "[2001:db8::1]"],
    "203.0.113.7": ["::ffff:203.0.113.7", "0:0:0:0:0:FFFF:cb00:7107"],
}
AS_WRITTEN = [
    "1234-5678-9012-3456",  # fails the Luhn check
    "411-1111-111111111",
    "GB83-WEST-1234-5698-7654-32",
    "203.000.113.007",
    "12:30:45",
    "AA:BB:CC:DD:EE:FF",
    "a::b::c",
    "1BvBMSEY",
    "O'1",
]


@pytest.mark.parametrize("id", SPELLINGS)
def test_cards_ibans_and_addresses_have_one_form_where_a_home_asks_for_all(id):
    for text in (id, *SPELLINGS[id], *printed_forms(id)):
        assert in_form(text, "all") == id and in_form(text, False) == text
    assert id not in {in_form(text, True) for text in SPELLINGS[id]}


@pytest.mark.parametrize("text", AS_WRITTEN)
def test_what_only_looks_like_one_stays_as_it_is(text):
    assert (canonical_id(text), printed_forms(text)) == (text, [])


def test_the_form_is_final_and_the_shortcut_skips_only_ids_that_have_it():
    rng, texts = random.Random(0), [text for each in SPELLINGS.values() for text in each]
    for _ in range(5_000):
        text = rng.choice(texts)
        at = rng.randrange(len(text) + 1)
        text = text[:at] + rng.choice(["", *"0aF -.:/"]) + text[at + rng.randrange(2) :]
        id = canonical_id(text)
        assert canonical_id(id) == canonical_id(in_form(text, True)) == id
        assert id == text or re.search(MAY_CHANGE, text)
