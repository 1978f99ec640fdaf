"""The `verify` command."""

import re
import sys
from typing import Annotated

import typer

from ...streams.errors import ConfigError
from .options import DEFAULT_HOME, HomeOption, JsonOption, open_initialised
from .terminal import progress, show, table


def verify(
    windows: Annotated[
        str, typer.Option(metavar="A:B", help="From window A to before B, as scores number them.")
    ] = ":",
    home_dir: HomeOption = DEFAULT_HOME,
    as_json: JsonOption = False,
) -> None:
    """Recompute archived windows, and name those that differ. If any does, exit with 1."""
    if not (bounds := re.fullmatch(r"(-?\d{1,18})?:(-?\d{1,18})?", windows)):
        raise ConfigError(f"--windows {windows} must be A:B, A: or :B.")
    wanted = range(int(bounds[1] or -sys.maxsize), int(bounds[2] or sys.maxsize))
    home, config = open_initialised(home_dir)

    from ..archive.archive import Archive
    from ..registry.registry import Registry
    from ..runtime.verify import Verifier

    archive = Archive(home.archive_uri(config), config.axis)
    verifier = Verifier(config, Registry(home, config).load)
    for shard in archive.shards():
        with progress(f"Commits of shard {shard.shard}") as advance:
            for done, total in verifier.check(shard, wanted):
                advance(done, total)
    report = verifier.report
    if not report.windows and not report.differences:
        within = "" if windows == ":" else f" within {windows}"
        raise ConfigError(f"The archive at {archive} holds no scored windows{within}.")
    text = (
        f"Recomputed {report.scores:,} scores in {report.windows:,} windows; the largest "
        f"difference is {report.largest_difference:.2g}. "
        f"Windows that differ: {len(report.differences) or 'none'}."
    )
    if rows := [(each.shard, each.window, each.cause) for each in report.differences]:
        text += "\n\n" + table(["shard", "window", "cause"], rows)
    show(report, as_json, text)
    raise typer.Exit(1 if rows else 0)
