"""The `forget` command."""

from typing import Annotated

import typer

from ...streams.errors import ConfigError
from .options import DEFAULT_HOME, HomeOption, JsonOption, open_initialised
from .terminal import show, table

_BEYOND = "Kafka's topics, backups and trained models are beyond it."


def forget(
    ids: Annotated[
        list[str] | None,
        typer.Argument(metavar="ACCOUNT...", help="Accounts, or links such as a device."),
    ] = None,
    yes: Annotated[bool, typer.Option("--yes", help="Do it. It cannot be undone.")] = False,
    home_dir: HomeOption = DEFAULT_HOME,
    as_json: JsonOption = False,
) -> None:
    """Erase accounts or links from the archive, and from whatever is running.

    Without --yes it only shows what it would do. With --yes and no id, it finishes an erasure
    that was cut short.
    """
    from ..erasure import forgetting
    from ..serve.erasing import tending_idle_journals

    if not (ids or yes):
        raise ConfigError("Name the accounts or the links to forget.")
    home, config = open_initialised(home_dir)
    plan = forgetting.plan(home, config, ids) if ids else forgetting.Plan([], {}, [])
    if not yes:
        lines = [_counts("would change", plan.rows), *plan.notes]
        lines += ["To do it, add --yes."] if plan.rows else []
        result = {"done": False, "ids": plan.ids, "rows": plan.rows, "notes": plan.notes}
        show(result, as_json, "\n".join(lines))
        return
    with tending_idle_journals(home, config):
        forgetting.begin(home, config, plan.ids)
        erasures = forgetting.finish(home, config)
    lines = [
        f"{_counts('changed', each.rows)}\nIts record is {each.id}. {_BEYOND}" for each in erasures
    ]
    result = {"done": True, "erasures": erasures, "notes": plan.notes}
    show(result, as_json, "\n".join([*(lines or ["No erasure was unfinished."]), *plan.notes]))


def _counts(heading: str, rows: dict[str, int]) -> str:
    listed = [(name, f"{count:,}") for name, count in sorted(rows.items())]
    return table(["in", heading], listed) + "\n" if rows else "The archive has nothing to erase."
