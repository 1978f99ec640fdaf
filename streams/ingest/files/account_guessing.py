"""Guesses the columns of a table of accounts."""

import re

from ...errors import ConfigError
from ..serde import plain
from . import vocabulary
from .guessing import Keys, columns_of_dates, features
from .sample import TableSample
from .table_reader import listed

_OWNER = re.compile(
    r"(?:owner|customer|cust|client|holder|user|party)(?:id|number|no|ref|key)?|cif"
)
_OURS = re.compile(r"(?:is)?(?:ours|own|internal|onus)")
# What was learnt about an account afterwards, and what is personal, is no feature by default.
_AFTERMATH = re.compile(
    r"clos|block|froz|freez|suspen|mule|fraud|confirm|report|sar$|updat|last|balance"
)
_PERSONAL = re.compile(
    r"name|address|street|mail|phone|mobile|gender|sex|ethnic|relig|nationality|ssn|passport"
)
_MOST_CATEGORIES = 200


def account_columns(accounts: TableSample, edges: TableSample, columns: Keys) -> Keys:
    """Guess the keys of `AccountFile`, given the edge file's `columns`."""
    id = accounts.use(_id_column(accounts, edges, columns))
    keys: Keys = {"id": id}
    for key, pattern in (("owner", _OWNER), ("ours", _OURS)):
        if name := next((each for each in accounts.unused if pattern.fullmatch(plain(each))), None):
            keys[key] = accounts.use(name)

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
        "lists. Remove any that they must not, or that was filled in after a fraud."
    )
    return keys | {"features": list(found.numbers), "dates": dates, "categories": categories}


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
