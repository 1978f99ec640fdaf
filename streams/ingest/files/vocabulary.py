"""The names that exports usually give their columns."""

import re
from collections.abc import Callable, Iterable
from typing import Any, Literal

from ..serde import plain

Role = Literal[
    "id", "src", "dst", "time", "amount", "debit", "credit", "label", "known_at", "account"
]

_TRANSACTION = "transaction|trans|txn|trx|tx|payment|transfer|order|event|edge"
_TRANSACTION += "|authori[sz]ation|auth|charge|purchase|psp|endtoend"
_IDENTIFIER = "id|uuid|key|number|num|no|nr|code|reference|ref|hash"
_ACCOUNT = "account|acct|acc|node|wallet|address|iban"
_BUYER = "customer|cust|client|cardholder|card|cc|user|buyer"
_SELLER = "merchant|terminal|seller|store|shop|vendor|atm"
_OF_ACCOUNT = f"{_IDENTIFIER}|{_ACCOUNT}|{_TRANSACTION}|name|fingerprint|token|masked"
_PAYER = "src|source|from|sender|payer|originator|origin|orig|debtor|debit"
_HOLDER = "customer|cust|client|cardholder|(?:card|cc|pan)fingerprint"  # before any card's number
_CODES = "usd|eur|gbp|chf|cad|aud|jpy|inr|sek|nok|dkk|pln|czk|huf|brl|mxn|zar|sgd|hkd|nzd|cny|aed"
_OF_AMOUNT = f"base|paid|sent|gross|net|billed|total|in|{_CODES}|cents|minor|pence|units?"
_OF_SIDE = f"amount|amt|value|betrag|money|paid|cash|{_CODES}"
_OF_TIME = "at|on|date|time|timestamp|ts|utc|local|epoch|unix|s|ms|us|millis|seconds"

# The words that name a role, likeliest first, and the words that may stand around them.
_WORDS: dict[Role, tuple[str, str]] = {
    "id": (f"{_TRANSACTION}|", _IDENTIFIER),
    "src": (
        f"{_PAYER}|{_HOLDER}|{_BUYER}|pan|{_ACCOUNT}",
        f"{_OF_ACCOUNT}|{_BUYER}",
    ),
    "dst": (
        "dst|destination|dest|target|to|receiver|recipient|payee|beneficiary|bene|creditor|credit|"
        f"counterparty|{_SELLER}",
        f"{_OF_ACCOUNT}|{_BUYER}",
    ),
    "time": (
        "timestamp|datetime|time|created|occurred|ts|date|datum|booked|booking|posted|"
        "authori[sz]ed|step|day",
        f"{_OF_TIME}|{_TRANSACTION}|tran|block",
    ),
    "debit": ("debits?|dr|withdrawals?|out|outflow|outgoing|spent|soll|d[eé]bito?", _OF_SIDE),
    "credit": ("credits?|cr|deposits?|in|inflow|incoming|received|haben|cr[eé]dito?", _OF_SIDE),
    "amount": (
        "amount|amt|value|betrag|montant|importe|sum|total|price|amountreceived",
        f"{_TRANSACTION}|{_OF_AMOUNT}",
    ),
    "label": (
        "labels?|frauds?|fraudulent|fraude|betrug|illicit|laundering|scam|sar|chargebacks?|"
        "chargedback|cbk|class",
        f"is|has|had|was|flag|flg|ind|indicator|bool|yn|confirmed|fraud|{_TRANSACTION}",
    ),
    "known_at": (
        "known|labelled|labeled|reported|confirmedat|detected|labeldate|labeltime|reportdate|"
        f"(?:chargeback|dispute|cbk?)(?:{_OF_TIME})|disputed|chargedback",
        f"{_OF_TIME}|label|fraud|chargeback",
    ),
    "account": (f"{_ACCOUNT}|{_BUYER}|{_SELLER}", _OF_ACCOUNT),
}
_ALTERNATIVES = re.compile(r"\|(?![^(]*\))")  # a bar that is not within brackets
_PATTERNS = {
    role: [re.compile(f"(?:{around})*{word}(?:{around})*") for word in _ALTERNATIVES.split(words)]
    for role, (words, around) in _WORDS.items()
}
_LONGEST_NAME = 60
# The columns of a date that is split, in the order in which they are joined.
_DATE_PARTS = {
    part: re.compile(f"(?:{_TRANSACTION}|tran|date)*(?:{words})(?:of(?:year|month|day)|num|no)?")
    for part, words in {
        "year": "year|yr|yyyy|jahr",
        "month": "month|mon|mm|monat",
        "day": "day|dd|tag",
        "hour": "hour|hr|hh",
        "minute": "minute|min",
        "second": "second|sec",
    }.items()
}


def candidates(role: Role, names: Iterable[str]) -> list[str]:
    """The names that suit a role, likeliest first."""
    keys = {name: plain(name) for name in names}
    usable = [name for name, key in keys.items() if 0 < len(key) <= _LONGEST_NAME]
    found = (
        name for pattern in _PATTERNS[role] for name in usable if pattern.fullmatch(keys[name])
    )
    return list(dict.fromkeys(found))  # without repeats


def is_usual(name: str) -> bool:
    """Whether a column's name suits any role."""
    return any(candidates(role, [name]) for role in _WORDS)


def name_finder(settings: Iterable[Any]) -> Callable[[str], bool]:
    """The test of whether a cell is a column's name: a usual one, or one in the user's settings."""
    texts = [each for each in settings if isinstance(each, str)]
    names = {plain(part) for text in texts for part in (text, *text.split("+"))} - {""}
    return lambda cell: plain(cell) in names or is_usual(cell)


def kind_of_account(name: str) -> str:
    """The kind of account that a column's name mentions, such as "customer", or else ""."""
    found = re.search(f"{_SELLER}|{_BUYER}", plain(name))
    return found[0] if found else ""


def is_seller(name: str) -> bool:
    """Whether a column's name mentions a seller, such as a merchant."""
    return bool(re.search(_SELLER, plain(name)))


def is_code(name: str) -> bool:
    """Whether a column's name suggests that its numbers are codes and not quantities."""
    words = re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", name) or [""]
    return bool(re.fullmatch(r"(?i)id|code|type|category|mcc|zip|postcode|bin", words[-1]))


def date_parts(names: Iterable[str]) -> dict[str, str]:
    """The column of the "year", of the "month" and so on to the "second", where there is one."""
    usable = [name for name in names if len(plain(name)) <= _LONGEST_NAME]
    found = {
        part: [name for name in usable if pattern.fullmatch(plain(name))]
        for part, pattern in _DATE_PARTS.items()
    }
    return {part: each[0] for part, each in found.items() if each}


def side_of_bank(name: str) -> Role | None:
    """Whose bank a column's name says that it holds, as "From Bank" does, or None."""
    side, is_bank = re.subn("bank|bic|sortcode|routing|institution", "", plain(name))
    roles: tuple[Role, ...] = ("dst", "src")
    return next((role for role in roles if is_bank and candidates(role, [side])), None)


def is_link(name: str) -> bool:
    """Whether a column's name suggests something that ties payments together."""
    words = r"device|fingerprint|cookie|session|email|phone|^ip(?:addr|address)?$"
    return bool(re.search(words, plain(name)))


def is_outcome(name: str) -> bool:
    """Whether a column's name suggests how a review has ended."""
    words = "outcome|status|verdict|result|decision|disposition|recordtype|^(?:dispute|case)?state$"
    return bool(re.search(words, plain(name)))


def is_currency(name: str) -> bool:
    """Whether a column's name suggests a currency, or another unit of amounts."""
    words = r"currency|ccy|^curr?(?:code)?$|währung|waehrung|devise|moneda|moeda|valuta|^unit$|"
    words += r"^(?:amount|value)unit$|^(?:asset|coin|denom(?:ination)?)(?:code|symbol|name|type)?$|"
    return bool(re.search(words + r"^(?:token)?(?:symbol|ticker)$", plain(name)))


def names_a_unit(name: str) -> bool:
    """Whether the name of a column of amounts has their one currency, as "Amount (EUR)" does."""
    return bool(
        re.search(f"(?:^|amount|amt|value|total|in)(?:{_CODES})(?:$|amount|amt)", plain(name))
    )


def is_in_minor_units(name: str) -> bool:
    """Whether the name of a column of amounts says that they are cents or the like."""
    return bool(re.search("cents|minor|pence", plain(name)))


def is_payer(name: str) -> bool:
    """Whether a column's name says that its account pays, as "From" does and "Account" does not."""
    return bool(re.search(_PAYER, plain(name)))


def is_counterparty(name: str) -> bool:
    """Whether a column's name says only that its account is the other party, as on a statement."""
    return bool(re.search("counterpart|gegenkonto|contra(?!ct)|other|partner", plain(name)))


def is_direction(name: str) -> bool:
    """Whether a column's name suggests that it tells debits from credits."""
    words = "direction|drcr|crdr|cdtdbt|debitcredit|creditdebit|debitorcredit|sollhaben|afbij|inout"
    return bool(re.search(f"{words}|^(?:dc|cd|sh|side|sign|flow)(?:ind|indicator)?$", plain(name)))


def is_card_type(name: str) -> bool:
    """Whether a column's "debit" and "credit" would be kinds of card, by its name."""
    return bool(re.search("card|funding|method|product|accounttype", plain(name)))


def is_zone(name: str) -> bool:
    """Whether a column's name mentions a time zone."""
    is_short = re.search("(?<![a-z])tz(?![a-z])|(?<=[a-z])T[zZ]$|^TZ|_TZ", name)  # not "Umsatz"
    return bool(
        is_short
        or re.search("timezone|zeitzone|utcoffset|gmtoffset|^(?:zone|offset)$", plain(name))
    )


def is_zone_of(name: str, time: str) -> bool:
    """Whether a column's name says that it has the zone of the column `time`, and nothing else."""
    rest = re.sub("timezone|zeitzone|zone|tz|utc|gmt|offset|name|id", "", plain(name))
    return rest in plain(time) or bool(re.fullmatch(f"(?:{_TRANSACTION}|{_OF_TIME})+", rest))


def is_payments_id(name: str) -> bool:
    """Whether the name of an id's column says that it is a payment's, and not an order's."""
    return bool(re.search("trans|txn|trx|tx|payment|charge|psp", plain(name)))
