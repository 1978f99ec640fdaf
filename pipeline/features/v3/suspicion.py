"""Declares the columns in which a payment, as it arrives, gets the suspicion of the last close."""

from collections.abc import Iterator

from ...suspects import AT_ARRIVAL, SUSPICION_UNIT
from ..formatting import count, number
from ..spec import FeatureSpec, Values

COLUMNS = tuple(f"suspicion.{name}" for name in AT_ARRIVAL)

_LISTS = {
    "src_paid": "that the payer made to others",
    "src_received": "that the payer received from others",
    "dst_paid": "that the payee made to others",
    "dst_received": "that the payee received from others",
}


def specs() -> Iterator[FeatureSpec]:
    yield from (_of_a_list(f"suspicion.{name}", words) for name, words in _LISTS.items())
    columns = _columns_of("suspicion.between")

    def phrase(values: Values) -> str:
        direct, indirect = (any(values[c] > 0 for c in own) for own in (columns[:2], columns[2:]))
        ways = ["directly"] * direct + ["through other accounts"] * indirect
        return " and ".join(ways) or "none"

    description = "recent suspect payments that join the payer and the payee"
    yield FeatureSpec("suspicion.between", description, "number", columns, phrase, compared=False)


def _of_a_list(name: str, words: str) -> FeatureSpec:
    def phrase(values: Values) -> str:
        total, frauds = (values[f"{name}.{key}"] / SUSPICION_UNIT for key in ("sum", "confirmed"))
        if not total > 0:
            return "none"
        text = f"their suspicion adds up to {number(total)}"
        return text + (f", with {count(frauds)} confirmed as fraud" if frauds else "")

    description = f"recent suspect payments {words}"
    return FeatureSpec(name, description, "number", _columns_of(name), phrase, compared=False)


def _columns_of(name: str) -> tuple[str, ...]:
    return tuple(each for each in COLUMNS if each.startswith(f"{name}."))
