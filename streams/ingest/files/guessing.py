"""Guesses the columns of a file of edges, from their names and values. A user's setting wins.

Where it cannot tell, it refuses. Where it chooses among several, it leaves a note.
"""

import re
from collections.abc import Collection
from typing import Any

from ...errors import ConfigError
from ...records import FeatureNames, TimeUnit, epoch_unit
from ..serde import plain
from ..values import (
    CLOCK,
    Section,
    StatusParser,
    dates_by_order,
    is_count,
    is_date,
    is_no_number,
    split_number,
    split_time,
    zone_of,
)
from . import vocabulary
from .sample import MANY_VALUES, TableSample
from .table_reader import listed
from .vocabulary import Role

# Some keys of `EdgeFile` or of `LabelFile`.
Keys = dict[str, Any]

FEW_ACCOUNTS = 20
MOST_SEARCHED_COLUMNS = 200

_FLAGS = ("id", "src", "dst", "time", "time_of_day", "zone")
_FLAGS += ("amount", "credit", "direction", "currency", "status")
_MANY_CATEGORIES = 200
_JOINED = "Each account is joined to its bank, as in 010/A1 (--src, --dst)."
_MONEY = re.compile(r"\d[.,]\d?[1-9]\D{0,4}$")
# A time of day as a spreadsheet's fraction, as HHMMSS, or after a database's dummy date.
_DISGUISED_CLOCK = re.compile(
    r"0(?:\.\d+)?|[0-2]?\d[0-5]\d[0-5]\d|(?:1899-12-3[01]|1900-01-01|1970-01-01)[T ].+"
)
_SHORT_DATE = re.compile(r"\d\d[/.]\d\d?[/.]\d\d?(?!\d)")
# As in ************4242, 411111XXXXXX1111, •••• 4242, ...4242 and "Visa ending in 4242".
_MASKED = re.compile(
    r"(?:[*•●·#]{2}|(?<![a-z])x{2,}|^(?:[*•●…]|x-)|\.{3}|\bending(?: in| with)?)[- ]?\d{2,4}$|"
    r"[*•●]{3}|\d[- ]?(?:#{4}|x{4})|^(?:visa|master ?card|mc|amex|maestro|discover)\W*\d{4}$",
    re.I,
)
_UNSETTLED = re.compile(r"pending|pdng|authori[sz]ed|authori[sz]ation|vorgemerkt", re.I)
_STATUS = re.compile(r"(?:payment|transaction|txn?|transfer)?(?:status|state)")
_SPREADSHEET_DAYS = 20_000, 80_000  # the years 1954 to 2119


def named_columns(sample: TableSample, given: Keys) -> Keys:
    """The `given` keys of `EdgeFile`, with their columns marked as used and named exactly."""
    return given | {
        key: sample.use(given[key], f"--{key.replace('_', '-')}") for key in _FLAGS if key in given
    }


def accounts_and_time(sample: TableSample, given: Keys) -> Keys:
    """Guess those keys that are not `given`. A given "" stops a guess."""
    keys = dict(given)
    if keys.keys().isdisjoint(("src", "dst")):
        keys |= _accounts_of_one_name(sample)
    for role in ("dst", "src"):
        if role not in keys:
            keys[role] = _party(sample, role)
    if given.keys().isdisjoint(("src", "dst")):
        keys |= _with_banks(sample, keys)
    if "time" not in keys:
        keys |= _split_date(sample) or {"time": guess(sample, "time") or _only_dates(sample)}
    if missing := [f"--{role}" for role in ("src", "dst", "time") if not keys[role]]:
        raise ConfigError(
            f"{sample.reader.path}: give {' and '.join(missing)}, since the names of its columns "
            f"do not tell. They are: {listed(sample.reader.names)}."
        )
    if "time_of_day" not in keys:
        keys |= _date_and_clock(sample, keys["time"])
    if "date_order" not in keys:
        _require_year_last(sample, keys["time"])
    if "zone" not in keys:
        time = "+".join(filter(None, (keys["time"], keys.get("time_of_day"))))
        keys["zone"] = zone_column(sample, time, may_refuse="timezone" not in keys)
    return keys


def id_column(sample: TableSample, status: str) -> str:
    """Guess the column of the id. One whose values repeat is taken, for the whole file to judge."""
    names, unfit = sample.candidates("id"), []
    for name, cells in zip(names, sample.cells(*names), strict=True):
        # A last row of totals has no id.
        if cells.text[:-1].null_count or len(cells.values) <= 0.1 * len(cells):
            unfit.append(name)
    fit = [name for name in names if name not in unfit]
    fit.sort(key=lambda name: not (is_key(sample, name) or vocabulary.is_payments_id(name)))
    if fit:
        return sample.use(fit[0])
    outcomes = [name for name in [*sample.unused, status] if vocabulary.is_outcome(name)]
    for name, values in zip(outcomes, sample.values(*outcomes), strict=True):
        if len(values) > 1 and (stage := next(filter(_UNSETTLED.fullmatch, values), None)):
            raise ConfigError(
                f"{sample.reader.path}: a payment whose {name} is {stage!r} may come again in a "
                "later row. Give --id, the column by which it is known, or --id '' if every row "
                "is a payment of its own."
            )
    if unfit:
        sample.notes.append(f"{unfit[0]} has gaps or few values, so it is not the id (--id).")
    return ""


def status_column(sample: TableSample) -> str:
    """Guess the column of the status: it is called so, and has usual words for several."""
    parser = StatusParser(Section("edges.file"), {})
    names = [name for name in sample.unused if _STATUS.fullmatch(plain(name))]
    for name, values in zip(names, sample.values(*names), strict=True):
        statuses, unknown = parser.parse_column(values)
        if len(set(statuses.drop_null().to_pylist())) < 2:
            continue
        if unknown:
            raise ConfigError(
                f"{sample.reader.path}: {name} seems to be the status, but {values[unknown[0]]!r} "
                f"is no usual one. Give --status {name!r} and --statuses WORD=STATUS, or "
                "--status ''."
            )
        sample.notes.append(f"{name} says which payments have moved money (--status).")
        return sample.use(name)
    return ""


def zone_column(sample: TableSample, time: str, *, may_refuse: bool) -> str:
    """Guess the column that has the zone of `time`, if that column's values name none."""
    if not (names := list(filter(vocabulary.is_zone, sample.unused))):
        return ""
    times = [split_time(each) for each in sample.cells(time)[0].values[:100]]
    if not any(each and not each.zone for each in times) or re.search("utc|gmt", plain(time)):
        return ""
    for name, values in zip(names, sample.values(*names), strict=True):
        are_zones = 2 * sum(bool(zone_of(each)) for each in values) > len(values)
        if are_zones and vocabulary.is_zone_of(name, time):
            sample.notes.append(f"Each {time} is read in the time zone that {name} has (--zone).")
            return sample.use(name)
        if may_refuse and values and (are_zones or plain(name) not in ("zone", "offset")):
            remedy = f"Give --zone {name!r} if it does"
            if not all(zone_of(each) or is_no_number(each) for each in values):
                remedy = 'If it does, export it as "Europe/Paris" or "+01:00"'
            raise ConfigError(
                f"{sample.reader.path}: {time} names no time zone, and {name} may have it "
                f"({listed(values, 3)}). {remedy}, or else give --timezone with "
                "the zone of all rows, such as UTC."
            )
    return ""


def _require_year_last(sample: TableSample, time: str) -> None:
    """Refuse dates such as 24/03/05 if they lie closer together when the year is read first."""
    [cells] = sample.cells(time)
    if not (cells.values and _SHORT_DATE.match(cells.values[0])):
        return
    days = {found[0] for each in cells.values if (found := _SHORT_DATE.match(each))}
    spans = {}
    for order in ("dmy", "mdy", "ymd"):
        if len(
            read := [dates_by_order(day)[order] for day in days if order in dates_by_order(day)]
        ) == len(days):
            spans[order] = max(read) - min(read)
    if min(spans, key=spans.__getitem__, default="") == "ymd":
        raise ConfigError(
            f"{sample.reader.path}: the dates in {time}, such as {min(days)}, may begin with their "
            "year. Give --date-order ymd if they do, or else dmy or mdy."
        )


def guess(sample: TableSample, role: Role) -> str:
    """Mark the likeliest unused column for a role as used, and return its name or ""."""
    if not (names := sample.candidates(role)):
        return ""
    _require_one(sample, names[0], role)
    if role == "amount" and names[1:]:
        sample.notes.append(f"The amount is {names[0]}, and not {listed(names[1:])} (--amount).")
    return sample.use(names[0])


def is_key(sample: TableSample, name: str) -> bool:
    """Whether a column's first values are nearly all distinct: an export repeats few rows."""
    [cells] = sample.cells(name)
    return not cells.text.null_count and len(cells.values) >= 0.9 * len(cells)


def columns_of_dates(sample: TableSample) -> list[str]:
    """The unused columns whose first values are dates."""
    names = sample.unused[:MOST_SEARCHED_COLUMNS]
    firsts = [each.values[:20] for each in sample.cells(*names)]
    return [
        n for n, values in zip(names, firsts, strict=True) if values and all(map(is_date, values))
    ]


def _require_one(sample: TableSample, name: str, role: Role) -> None:
    if alike := [each for each in sample.reader.repeated.get(name, []) if each in sample.unused][
        1:
    ]:
        raise ConfigError(
            f"{sample.reader.path} has several columns called {name!r}. Give "
            f"--{role.replace('_', '-')} with the one that is meant: {listed([name, *alike])}."
        )


def _accounts_of_one_name(sample: TableSample) -> Keys:
    """Find two columns of accounts with one name, each after the column of its bank."""
    names = sample.reader.names
    for name in sample.candidates("account"):
        if len(pair := sample.reader.repeated.get(name, [])) != 2 or names.index(name) == 0:
            continue
        banks = {names[names.index(account) - 1]: account for account in pair}
        keys = {vocabulary.side_of_bank(bank): f"{bank}+{each}" for bank, each in banks.items()}
        if keys.keys() == {"src", "dst"}:
            sample.notes.append(_JOINED)
            return {str(role): sample.use(each) for role, each in keys.items()}
    return {}


def _with_banks(sample: TableSample, keys: Keys) -> Keys:
    """Join each account to its bank, if the first rows have one account's number at two banks."""
    banks = {vocabulary.side_of_bank(name): name for name in sample.unused}
    if not all(role in banks and keys[role] in sample.reader.names for role in ("src", "dst")):
        return {}
    pairs = set()
    for role in ("src", "dst"):
        bank, account = sample.cells(banks[role], keys[role])
        pairs.update(zip(bank.text.to_pylist(), account.text.to_pylist(), strict=True))
    pairs = {each for each in pairs if all(each)}
    if len(pairs) == len({account for _, account in pairs}):
        return {}
    sample.notes.append(_JOINED)
    return {role: sample.use(f"{banks[role]}+{keys[role]}") for role in ("src", "dst")}


def _holds_money(sample: TableSample, name: str) -> bool:
    values = sample.cells(name)[0].values[:100]
    return all(map(split_number, values)) and any(map(_MONEY.search, values))


def _is_masked(sample: TableSample, name: str) -> bool:
    """Whether many of a column's ids hide some digits, so that several accounts may share one."""
    values = sample.cells(name)[0].values[:1_000]
    return sum(bool(_MASKED.search(each)) for each in values) > 0.1 * len(values)


def _party(sample: TableSample, role: Role) -> str:
    """A `source` may be a channel, a `target` a label, and a `card` a user's first or second."""
    names = [name for name in sample.candidates(role) if not _holds_money(sample, name)]
    if masked := [name for name in names if _is_masked(sample, name)]:
        tokens = [name for name in sample.unused if plain(name) == "fingerprint"]
        names = [name for name in names + tokens if name not in masked]
        problem = f"{masked[0]} is masked, so that several accounts may share one id."
        if not any(len(each) > 1 for each in sample.values(*names)):
            raise ConfigError(
                f"{sample.reader.path}: {problem} Give --{role} with a fingerprint or a token, or "
                f"join columns that tell them apart, as in '{masked[0]}+Expiry'. Its columns are: "
                f"{listed(sample.reader.names)}."
            )
        sample.notes.append(f"{problem} It is not used (--{role}).")
    if len(names) > 1:
        counts = dict(zip(names, map(len, sample.values(*names)), strict=True))
        most = max(counts.values())
        names.sort(key=lambda name: counts[name] <= 5 < most or 2 * counts[name] < min(most, 100))
        if others := [name for name in names[1:] if counts[name] > FEW_ACCOUNTS]:
            party = "payer" if role == "src" else "payee"
            sample.notes.append(f"The {party} is {names[0]}, and not {listed(others)} (--{role}).")
    if names:
        _require_one(sample, names[0], role)
    return sample.use(names[0]) if names else ""


def _split_date(sample: TableSample) -> Keys:
    """Find a date whose year, month and day have a column each, unless another has it whole."""
    parts = vocabulary.date_parts(sample.unused)
    others = [name for name in sample.candidates("time") if name not in parts.values()]
    is_whole = any(not _is_clock(sample, name) for name in others)
    if is_whole or "day" not in parts or parts.keys().isdisjoint(("year", "month")):
        return {}
    if not parts.keys() >= {"year", "month"}:
        raise ConfigError(
            f"{sample.reader.path} has a part of a date in {listed(list(parts.values()))}, but not "
            "all of it. Add the rest, or give --time with a column that counts on."
        )
    joined = ["year", "month", "day"]
    for part in ("hour", "minute", "second") if not others else ():
        if part not in parts:
            break
        joined.append(part)
    keys = {"time": sample.use("+".join(parts[part] for part in joined))}
    is_short = all(len(year) <= 2 for year in sample.cells(parts["year"])[0].values)
    return keys | ({"date_order": "ymd"} if is_short else {})


def _only_dates(sample: TableSample) -> str:
    if len(names := columns_of_dates(sample)) != 1:
        return ""
    sample.notes.append(f"The time is {names[0]}, which is the only column of dates (--time).")
    return sample.use(names[0])


def _is_clock(sample: TableSample, name: str) -> bool:
    return any(re.fullmatch(CLOCK, each, re.I) for each in sample.cells(name)[0].values[:100])


def _date_and_clock(sample: TableSample, time: str) -> Keys:
    """Find a date and a time of day that have a column each, as in banks' exports."""
    for other in sample.candidates("time"):
        for day, clock in ((other, time), (time, other)):
            days, clocks = (each.values[:100] for each in sample.cells(day, clock))
            is_day = not any(re.search(r"[1-9]\d?:|:\d?[1-9]", each) for each in days)
            is_disguised = "date" in plain(day) and all(map(_DISGUISED_CLOCK.fullmatch, clocks))
            if days and clocks and is_day and (_is_clock(sample, clock) or is_disguised):
                sample.use(other)
                return {"time": day, "time_of_day": clock}
    return {}


def time_unit(sample: TableSample, time: str, *, steps: bool = True) -> TimeUnit:
    """Guess a time column's unit: "auto", unless its numbers are too small for epochs."""
    [values] = sample.values(time)
    written = [number for each in values if is_count(each) and (number := split_number(each))]
    if not written or not is_count(values[0]):  # the first value decides between numbers and dates
        return "auto"
    numbers = [each.value(each.marks[0]) for each in written]
    if epoch_unit(max(numbers)):
        return "auto"
    earliest, latest = _SPREADSHEET_DAYS
    if steps and all(each % 1 == 0 for each in numbers):
        return "step"
    return "excel" if earliest < min(numbers) and max(numbers) < latest else "s"


def features(
    sample: TableSample, names: Collection[str], categories: Collection[str]
) -> FeatureNames:
    """Split the chosen features into numbers and categories.

    A column holds numbers if nearly all its cells do, so that a stray word is reported as an error.
    """
    forced = [sample.use(name, "--categories") for name in categories]
    chosen = list(dict.fromkeys([*(sample.use(name, "--features") for name in names), *forced]))
    numbers = []
    for name, values, cells in zip(
        chosen, sample.values(*chosen), sample.cells(*chosen), strict=True
    ):
        texts = cells.text.drop_null().to_pylist()[:MANY_VALUES] or values
        strange = sum(not (split_number(each) or is_no_number(each)) for each in texts)
        is_code = vocabulary.is_code(name) or any(re.fullmatch(r"0\d+", each) for each in values)
        if name not in forced and strange <= 0.1 * len(texts) and not is_code:
            numbers.append(name)
        if len(values) > _MANY_CATEGORIES and (name not in numbers or vocabulary.is_link(name)):
            sample.notes.append(
                f"{name} has over {_MANY_CATEGORIES} values. If they are ids that tie payments "
                "together, give it to --links instead."
            )
    return FeatureNames(tuple(numbers), tuple(name for name in chosen if name not in numbers))
