"""Guesses the columns of a table of accounts."""

import re

import numpy as np
import pyarrow as pa

from ...errors import ConfigError
from ..serde import plain
from . import vocabulary
from .file_source import FileSource
from .guessing import Keys, columns_of_dates, features
from .mapping import AccountFile
from .sample import TableSample
from .table_reader import listed

_OWNER = re.compile(
    r"(?:owner|customer|cust|client|holder|user|party)(?:id|number|no|ref|key)?|cif"
)
_OURS = re.compile(r"(?:is)?(?:ours|own|internal|onus)")
# What was learnt about an account afterwards, and what is personal, is no feature by default.
_AFTERMATH = re.compile(
    r"clos|block|froz|freez|suspen|mule|fraud|confirm|report|sar$|updat|last|balance|"
    r"(?:valid|effective)(?:to|until|end)|^end(?:date)?$|current$|gültigbis"
)
_PERSONAL = re.compile(
    r"name|address|street|mail|phone|mobile|gender|sex|ethnic|relig|nationality|ssn|passport"
)
_AS_OF = re.compile(
    r"knownat|as(?:of|at)|from$|effective(?!to|until|end)|snapshot|updat|modif|chang|record|"
    r"gültigab|^(?:date|day|month|time(?:stamp)?|start(?:date)?)$"
)
_FIXED_DATE = re.compile("open|eröffn|creat|birth|dob|since|regist|onboard|incorporat|join")
_MOST_CATEGORIES = 200
_LATER_SHARE = 0.01
_MOST_LIFT, _FEWEST_FRAUDS = 10, 10  # of some accounts' share with frauds, over the others'


def account_columns(accounts: TableSample, edges: TableSample, columns: Keys) -> Keys:
    """Guess the keys of `AccountFile`, given the edge file's `columns`."""
    id = accounts.use(_id_column(accounts, edges, columns))
    keys: Keys = {"id": id}
    for key, pattern in (("owner", _OWNER), ("ours", _OURS)):
        if name := next((each for each in accounts.unused if pattern.fullmatch(plain(each))), None):
            keys[key] = accounts.use(name)

    if known_at := _history_column(accounts, id):
        keys["known_at"] = accounts.use(known_at)

    labels = accounts.candidates("label")
    fit = [
        name
        for name in accounts.unused
        if not (name in labels or vocabulary.is_outcome(name) or vocabulary.is_link(name))
        and not (_AFTERMATH.search(plain(name)) or _PERSONAL.search(plain(name)))
    ]
    dates = [accounts.use(name) for name in columns_of_dates(accounts) if name in fit]
    found, accounts.notes = features(accounts, [name for name in fit if name not in dates], ()), []
    categories = []
    for name, values in zip(found.categories, accounts.values(*found.categories), strict=True):
        if len(values) <= _MOST_CATEGORIES:
            categories.append(name)
        else:
            accounts.release(name)
    accounts.notes.append(
        f"Models and rules will see the columns of {accounts.reader.path.name} that [accounts] "
        "lists. Remove any that they must not."
    )
    return keys | {"features": list(found.numbers), "dates": dates, "categories": categories}


def hindsight_in(payments: FileSource, table: AccountFile) -> dict[str, str]:
    """The columns of a table that seem to be younger than the payments, and why.

    A model would learn the past from them, and find nothing of the kind in a live payment.
    """
    found = {}
    for name in (each for each in table.dates if not _FIXED_DATE.search(plain(each))):
        days_since, accounts, _ = payments.frauds_by(f"days_since_{name}").T
        if (later := accounts[days_since < -1].sum()) > _LATER_SHARE * accounts.sum():
            found[name] = f"is later than the first payment of {later:,.0f} accounts"
    for name in () if table.known_at else table.features + table.categories:
        groups = payments.frauds_by(name)[:, 1:]
        total = groups.sum(0)
        if name in table.features:  # all values up to each, and all from each on
            groups = np.vstack([groups.cumsum(0), groups[::-1].cumsum(0)])
        (accounts, frauds), (others, others_frauds) = groups.T, (total - groups).T
        lift = frauds / accounts * others / (others_frauds + 1)
        if (frauds[lift >= _MOST_LIFT] >= _FEWEST_FRAUDS).any():
            found[name] = "singles out the accounts that have had a fraud, as if set after it"
    return found


def _history_column(accounts: TableSample, id: str) -> str:
    """The column that dates each row, if an account has several.

    With one row for each, a date of the last change would itself tell of that change too soon.
    """
    dates = [name for name in columns_of_dates(accounts) if _AS_OF.search(plain(name))]
    if not dates:
        return ""
    name = min(dates, key=lambda each: bool(re.search("updat|modif", plain(each))))
    parts = [
        pa.table({"id": rows[id].text, "date": rows[name].text})
        for rows in accounts.reader.read(id, name)
    ]
    versions = pa.concat_tables(parts).group_by(["id", "date"]).aggregate([])
    return name if len(versions) > len(versions["id"].unique()) else ""


def _id_column(accounts: TableSample, edges: TableSample, columns: Keys) -> str:
    """The column that shares the most values with the payments' accounts."""
    ends = {each for cells in edges.cells(columns["src"], columns["dst"]) for each in cells.values}
    names = accounts.reader.names
    shared = [len(ends.intersection(cells.values)) for cells in accounts.cells(*names)]
    # Numbers may be shared by chance, so a column that is called an account comes first.
    called = [name for name in accounts.candidates("account") if shared[names.index(name)]]
    if found := called or [name for name, count in zip(names, shared, strict=True) if count]:
        return max(found, key=lambda name: shared[names.index(name)])
    if (
        len(
            called := [
                each for each in accounts.candidates("account") if not _OWNER.fullmatch(plain(each))
            ]
        )
        == 1
    ):
        return called[0]
    raise ConfigError(
        f"{accounts.reader.path}: none of its columns ({listed(names)}) has the accounts of "
        f"{edges.reader.path.name}. Call that column account, or fill in [accounts] by hand."
    )
