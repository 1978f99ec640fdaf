"""The pages of a list's entries, and of the rulebook's versions."""

from dataclasses import dataclass, replace
from typing import Literal

from ....archive import archived_forms
from ....conditions import id_form
from ....config import Config
from ....policies import Rulebook
from ..queries import QueryString, Queue


@dataclass(frozen=True, slots=True)
class PageFilters(QueryString):
    page: int = 1


@dataclass(frozen=True, slots=True)
class ListFilters(QueryString):
    """A list by its `name`. `q` is part of an id or of a reason."""

    name: str = ""
    q: str | None = None
    view: Literal["all", "current", "ended"] = "all"
    page: int = 1


def entries_of(book: Rulebook, filters: ListFilters, now: int, config: Config) -> Queue:
    """A page of entries, the latest first. Each has its `value`, and the `release` it is from."""
    edits = ((edit, release) for release in book.releases for edit in release.change.entries)
    put_on = {edit.value: release for edit, release in edits if edit.list_name == filters.name}
    parts = (
        {each.lower() for each in (filters.q, *archived_forms(filters.q, config))}
        if filters.q
        else {""}
    )
    listed = book.lists.get(filters.name, {})
    canonical = id_form(*config.edges.prefixes.values()).respelt(list(listed))
    rows = [
        {"value": value, "entry": entry, "release": put_on[value]}
        for (value, entry), id in zip(listed.items(), canonical, strict=True)
        if any(part in f"{value}\n{id}\n{entry.reason}".lower() for part in parts)
    ][::-1]
    views = {
        "all": rows,
        "current": [each for each in rows if each["entry"].start <= now < each["entry"].end],
        "ended": [each for each in rows if each["entry"].end <= now],
    }
    counts = {view: len(each) for view, each in views.items()}
    return replace(Queue.of(views[filters.view], filters.page), counts=counts)
