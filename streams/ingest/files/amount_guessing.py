"""Guesses the columns of amounts, with their units and the way that the money goes.

A wrong guess here changes every sum without any sign, so whatever is in doubt is refused.
"""

from collections import defaultdict
from collections.abc import Collection, Mapping
from statistics import median

from ...errors import ConfigError
from ..values import currency_code, is_credit, is_no_number, split_number, subunits
from . import vocabulary
from .file_source import Survey
from .guessing import MOST_SEARCHED_COLUMNS, Keys, guess
from .mapping import EdgeFile
from .sample import TableSample
from .table_reader import listed

_MOST_REFUNDS = 0.2  # of the rows, or of the money
_TELLING_ROWS = 1_000
_BEYOND_ISO = {"RMB", "CNH", "BTC", "ETH", "USDT", "USDC", "DAI", "XRP", "LTC", "BNB", "SOL", "TRX"}


def debit_and_credit(sample: TableSample, given: Keys) -> Keys:
    """Find a statement's two columns of money, before either is taken for an account."""
    if "credit" in given or given.keys() & {"direction", "negative"}:
        return {}
    debits = [given["amount"]] if "amount" in given else sample.candidates("debit")
    for debit in vocabulary.candidates("debit", debits):
        for credit in sample.candidates("credit"):
            paid, received = (_numbers(sample, name) for name in (debit, credit))
            if (
                paid
                and received
                and sum(map(all, zip(paid, received, strict=True))) <= len(paid) / 10
            ):
                return {"amount": sample.use(debit), "credit": sample.use(credit)}
    return {}


def amount_columns(sample: TableSample, keys: Keys, given: Keys) -> Keys:
    """Guess the amount and its direction, once `keys` has the accounts."""
    priced = vocabulary.candidates("amount", [keys.get("currency", "")])  # as "GBP 12.50" is
    found = {} if "amount" in keys else {"amount": priced[0] if priced else guess(sample, "amount")}
    if not (amount := (keys | found)["amount"]):
        if found:
            sample.notes.append("No column's name suggests an amount, so none is used (--amount).")
        return found
    [cells] = sample.cells(amount)
    if credit := keys.get("credit"):
        if "credit" not in given:
            _accept(sample, keys, "credit", credit, is_certain=True)
        return found
    if (share := cells.text.null_count / len(cells)) > 0.1:
        sample.notes.append(f"{amount} is empty in {share:.0%} of the first rows (--amount).")
    if given.keys().isdisjoint(("direction", "negative")):
        found |= _direction(sample, keys)
    return found


def _direction(sample: TableSample, keys: Keys) -> Keys:
    names = [n for n in sample.unused[:MOST_SEARCHED_COLUMNS] if not vocabulary.is_card_type(n)]
    sample.cells(*names)
    for name in names:
        is_named = vocabulary.is_direction(name)
        # The first rows choose the columns for which the whole file is read.
        if not is_named and all(is_credit(each) is None for each in _first(sample, name)):
            continue
        [values] = sample.values(name)
        sides = [side for each in values if (side := is_credit(each)) is not None]
        words = {each.lower().rstrip(".") for each in values}
        # "CR" alone may be Costa Rica.
        is_certain = is_named or words <= {"dbit", "crdt"} or words == {"dr", "cr"}
        has_both = len(set(sides)) == 2 and 2 * len(sides) > len(values)
        is_usable = is_certain and 2 * len(sides) > len(values)
        if has_both or (is_usable and (any(sides) or not vocabulary.is_payer(keys["src"]))):
            _accept(sample, keys, "direction", name, is_certain=is_certain)
            return {"direction": sample.use(name)}
        if is_named and len(values) == 2:
            raise ConfigError(
                f"{sample.reader.path}: {name} may tell debits from credits, in unknown words "
                f"({listed(values)}). Export them as DBIT and CRDT, or give --direction '' if "
                f"{keys['src']} pays in every row."
            )
    return {}


def _accept(sample: TableSample, keys: Keys, flag: str, name: str, *, is_certain: bool) -> None:
    """Leave a note that a column marks credits, or refuse if it may not turn payments round."""
    src, dst = keys["src"], keys["dst"]
    if not is_certain or vocabulary.is_payer(src):
        amount = f"--amount {keys['amount']!r} " if flag == "credit" else ""
        raise ConfigError(
            f"{sample.reader.path}: {name} may mark credits. If those rows are money that {src} "
            f"receives from {dst}, give {amount}--{flag} {name!r}. If {src} pays in every row, "
            f"give {amount}--{flag} ''."
        )
    sample.notes.append(f"A credit in {name} is read as a payment from {dst} to {src} (--{flag}).")


def units(
    sample: TableSample, keys: Keys, rates: Mapping[str, float]
) -> tuple[Keys, dict[str, float]]:
    """Guess the amounts' currency and whether they are in minor units, and complete the rates."""
    if not (amount := keys["amount"]):
        return {}, dict(rates)
    found, path, currency = {}, sample.reader.path, keys.get("currency")
    says_minor = keys.keys().isdisjoint(("amount_scale", "minor_units")) and (
        vocabulary.is_in_minor_units(amount)
    )
    if currency is None:
        columns = _currency_columns(sample, amount)
        is_wanted = bool(rates or says_minor or keys.get("minor_units"))
        if len(columns) == 1 and (is_wanted or _has_one_currency(sample, amount, columns)):
            currency = found["currency"] = sample.use(next(iter(columns)))
        elif rates:
            raise ConfigError(f"{path}: --rates needs --currency, the column of each currency.")
    if not currency:
        if says_minor:
            raise ConfigError(
                f"{path}: {amount} seems to be in minor units. Give --amount-scale 0.01 if they "
                "are hundredths, or --amount-scale 1 to read them as they stand."
            )
        return found, dict(rates)
    if not rates:
        if len(codes := _currencies_in(sample, currency, amount)) > 1:
            raise ConfigError(_several(sample, amount, currency, codes))
        rates = dict.fromkeys(codes, 1.0)
    if says_minor:
        sample.notes.append(f"{amount} is read in each currency's minor unit (--no-minor-units).")
        found["minor_units"] = True
    elif "minor_units" not in keys:
        _require_known_scale(sample, keys | found, rates)
    return found, dict(rates)


def _has_one_currency(sample: TableSample, amount: str, columns: dict[str, list[str]]) -> bool:
    """Whether every row names the same currency. Mapped, a later row's other one is noticed."""
    [(name, codes)] = columns.items()
    is_own = name != amount and not vocabulary.names_a_unit(amount)
    return is_own and len(codes) == 1 and name not in sample.with_gaps


def _require_known_scale(sample: TableSample, keys: Keys, rates: Collection[str]) -> None:
    amount, scale = keys["amount"], keys.get("amount_scale")
    remedy = (
        "If amounts are in each currency's own minor unit, give --minor-units, with no "
        "--amount-scale. If not, give --no-minor-units."
    )
    if scale is not None:
        is_minor = any(abs(scale) * each == 1 for each in (100, 1_000))
        if is_minor and (
            odd := [c for c in rates if (subunits(c) or 0) * abs(scale) not in (0, 1)]
        ):
            raise ConfigError(
                f"{sample.reader.path}: --amount-scale {scale:g} is not the minor unit of "
                f"{listed(odd, 5)}. {remedy}"
            )
    elif all(each.removeprefix("-").isdecimal() for each in sample.values(amount)[0]):
        problem = f"Every {amount} is a whole number. {remedy}"
        # So the processors' interfaces write currencies, and they count in minor units.
        [codes] = sample.values(keys["currency"])
        is_of_a_processor = all(each.islower() and subunits(each) for each in codes)
        if is_of_a_processor or 1_000 in map(subunits, codes):  # whole dinars alone are unlikely
            raise ConfigError(f"{sample.reader.path}: {problem}")
        sample.notes.append(problem)


def require_one_unit(sample: TableSample, amount: str, beside_amounts: Collection[str]) -> None:
    """Refuse amounts that seem to be in several currencies or other units, with no rates."""
    columns = _currency_columns(sample, amount) | {amount: sorted(beside_amounts)}
    for name, codes in columns.items():
        if len(codes) < 2:
            continue
        if name == amount or not (
            vocabulary.names_a_unit(amount) or _are_converted(sample, amount, name)
        ):
            raise ConfigError(_several(sample, amount, name, codes))
        sample.notes.append(
            f"{name} has several currencies, but {amount} has been converted to one, by its name "
            "or its values. If it has not, give --currency and --rates."
        )


def _several(sample: TableSample, amount: str, name: str, codes: list[str]) -> str:
    rates = ",".join(f"{each}={'…' if n else 1}" for n, each in enumerate(codes[:5]))
    return (
        f"{sample.reader.path}: {name} has several currencies or units ({listed(codes, 20)}), "
        f"which cannot be summed as one. Give --currency {name!r} and what one of each is worth, "
        f"as in --rates '{rates}'. If {amount} is all in one unit, give --currency ''."
    )


def _currency_columns(sample: TableSample, amount: str) -> dict[str, list[str]]:
    """The columns that may have the amounts' currency, each with its currencies."""
    names = sample.reader.names[:MOST_SEARCHED_COLUMNS]
    sample.cells(*names)
    suited = [
        name
        for name in names
        if vocabulary.is_currency(name)
        or (_first(sample, name) and all(map(_is_unit, _first(sample, name))))
    ]
    sample.values(*suited)
    found = {
        name: _currencies_in(sample, name, amount) for name in dict.fromkeys([*suited, amount])
    }
    # Rates and counts have such names too, as "currency_rate" and "units" do.
    return {
        name: codes
        for name, codes in found.items()
        if codes and all(subunits(each) or not split_number(each) for each in codes)
    }


def _is_unit(text: str) -> bool:
    return text.isalpha() and bool(subunits(text) or text.upper() in _BEYOND_ISO)


def _currencies_in(sample: TableSample, name: str, amount: str) -> list[str]:
    [values] = sample.values(name)
    if name == amount:
        values = [number.currency for each in values if (number := split_number(each))]
    return list(dict.fromkeys(currency_code(each) for each in values if not is_no_number(each)))


def _are_converted(sample: TableSample, amount: str, currency: str) -> bool:
    """Whether many amounts in currencies such as the yen have cents, and are of the usual size."""
    whole: dict[bool, list[float]] = defaultdict(list)
    codes = sample.cells(currency)[0].text.to_pylist()
    for code, number in zip(codes, _numbers(sample, amount) or [], strict=False):
        if code and number:
            whole[subunits(code) == 1].append(abs(number))
    if min(len(whole[True]), len(whole[False])) < _TELLING_ROWS:
        return False
    with_cents = sum(each % 1 != 0 for each in whole[True])
    return (
        2 * with_cents > len(whole[True]) and 0.5 < median(whole[True]) / median(whole[False]) < 2
    )


def require_known_signs(sample: TableSample, file: EdgeFile, survey: Survey) -> None:
    """Refuse negative amounts that may be a statement's debits, and not refunds."""
    if not (share := survey.negative_share):
        return
    src, dst = file.src, file.dst
    if share > _MOST_REFUNDS or survey.mirrored or vocabulary.is_counterparty(dst):
        raise ConfigError(
            f"{sample.reader.path}: {file.amount} has negative amounts, which may be payments. If "
            f"{src} pays those and receives the positive ones, as on a statement, give --negative "
            f"debit. If {src} pays in every row, give --negative payment. If they are refunds, "
            "give --negative refund."
        )
    sample.notes.append(
        f"{file.amount} is negative in a few rows, which are read as refunds (--negative)."
    )


def has_positive(sample: TableSample, amount: str) -> bool:
    """Whether any of a column's first amounts is written as a positive number."""
    return any(each > 0 for each in _numbers(sample, amount) or ())


def _first(sample: TableSample, name: str) -> list[str]:
    return sample.cells(name)[0].values[:20]


def _numbers(sample: TableSample, name: str) -> list[float] | None:
    """A column's first cells as rough numbers, with 0 for none. None if it holds other things."""
    [cells] = sample.cells(name)
    split = {each: split_number(each) for each in cells.values if not is_no_number(each)}
    if sum(each is None for each in split.values()) > max(len(split) // 10, len(split) > 2):
        return None
    numbers = {text: each.value(each.marks[0]) for text, each in split.items() if each}
    return [numbers.get(each, 0) for each in cells.text.to_pylist()]
