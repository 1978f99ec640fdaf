"""Finds and renames the accounts and the links in the rows of any archived table."""

from collections.abc import Collection, Mapping
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from ...streams.records.ids import canonical_id, in_form, printed_forms
from ..config.config import Config
from ..scoring.rules.names import id_form, prefixes_of


def archived_forms(id: str, config: Config) -> list[str]:
    """The forms that the archive may have of an id, as a user knows it."""
    return [form for forms in forms_by_prefix(id, config).values() for form in forms]


def forms_by_prefix(id: str, config: Config) -> dict[str, list[str]]:
    """The same, under each prefix that the id may have. Those under one prefix are one account.

    A home that does not store every id in its canonical form may have any usual spelling.
    """
    form = id_form(*prefixes_of(config).values())
    prefix = form.prefix_of(id.lstrip())
    bare = id.lstrip().removeprefix(prefix) if prefix else id
    canonical = canonical_id(bare) or bare
    printed = printed_forms(canonical)
    spellings = [bare, canonical, *printed, *map(str.upper, printed), *map(str.lower, printed)]
    stored = dict.fromkeys(in_form(each, config.edges.normalise_ids) or each for each in spellings)
    prefixes = [prefix] if prefix else ["", *form.prefixes]
    return {before: [before + each for each in stored] for before in prefixes}


def involves(rows: pa.Table, ids: Collection[str]) -> NDArray[np.bool_]:
    """Which rows of any archived table have one of some ids as an account or as a link."""
    wanted, found = pa.array(list(ids), pa.string()), np.zeros(len(rows), bool)
    for name, is_account in _account_columns(rows).items():
        found |= np.asarray(pc.is_in(rows[name], wanted)) & is_account
    if "links" in rows.column_names:
        links = rows["links"].combine_chunks()
        named = pc.is_in(pc.list_flatten(links), wanted)
        found[pc.list_parent_indices(links).filter(named).to_numpy()] = True
    return found


def with_ids(rows: pa.Table, new: Mapping[str, str]) -> pa.Table:
    """Any archived table, with some accounts and links renamed."""
    old_ids, new_ids = pa.array(list(new), pa.string()), pa.array(list(new.values()), pa.string())

    def renamed(ids: Any) -> Any:
        return pc.coalesce(new_ids.take(pc.index_in(ids, old_ids)), ids)

    for name, is_account in _account_columns(rows).items():
        ids = rows[name].combine_chunks()
        rows = with_column(rows, name, pc.if_else(pa.array(is_account), renamed(ids), ids))
    if "links" in rows.column_names:
        links: Any = rows["links"].combine_chunks()
        rows = with_column(
            rows, "links", pa.ListArray.from_arrays(links.offsets, renamed(links.values))
        )
    return rows


def _account_columns(rows: pa.Table) -> dict[str, NDArray[np.bool_]]:
    """The columns that may name an account, each with the rows in which it does."""
    names, every = rows.column_names, np.ones(len(rows), bool)
    found = {name: every for name in ("src", "dst") if name in names}
    if "kind" in names:
        found["id"] = np.asarray(pc.equal(rows["kind"], pa.scalar("node")))
    elif "id" in names and "src" not in names:
        found["id"] = every
    return found


def with_column(rows: pa.Table, name: str, values: Any) -> pa.Table:
    field = rows.schema.field(name)
    return rows.set_column(rows.column_names.index(name), field, values.cast(field.type))
