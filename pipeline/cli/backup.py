"""The `backup` command."""

from pathlib import Path
from typing import Annotated

import typer

from .options import DEFAULT_HOME, HomeOption, JsonOption, open_initialised
from .terminal import show


def backup(
    place: Annotated[
        str,
        typer.Argument(
            metavar="FOLDER|URI", help="An empty place, or an earlier backup to update."
        ),
    ],
    home_dir: HomeOption = DEFAULT_HOME,
    as_json: JsonOption = False,
) -> None:
    """Copy the archive, whole and consistent, while the stream runs. MLflow is not included."""
    from ..archive.archive import Archive
    from ..archive.backup import back_up

    home, config = open_initialised(home_dir)
    uri = place if "://" in place else str(Path(place).expanduser().resolve())
    report = back_up(Archive(home.archive_uri(config), config.axis), uri)
    commits = ", ".join(f"commit {n:,} of shard {shard}" for shard, n in report.commits.items())
    text = (
        f"The backup stands at {commits}. Of its {report.files:,} files, {report.copied_files:,} "
        f"were copied now ({report.copied_bytes / 1e6:,.1f} MB)."
    )
    show(report, as_json, text)
