"""The `trainer` command."""

from typing import TYPE_CHECKING, Annotated

import typer

from .options import DEFAULT_HOME, HomeOption, JsonOption, open_initialised
from .terminal import interrupt_on_signals, show

if TYPE_CHECKING:
    from ..archive.metadata_store import JobRecord


def trainer(
    until_idle: Annotated[
        bool, typer.Option("--until-idle", help="Exit once no job is due.")
    ] = False,
    home_dir: HomeOption = DEFAULT_HOME,
    as_json: JsonOption = False,
) -> None:
    """Watch for drift, and run retraining jobs, one at a time."""
    from ..runtime.brokers import cluster_for

    home, config = open_initialised(home_dir)
    cluster = cluster_for(home, config)

    from ..retraining.service import serve

    jobs: list[JobRecord] = []
    interrupt_on_signals()
    serve(home, config, cluster, jobs.append, until_idle=until_idle)
    show({"jobs": jobs}, as_json, "\n".join(map(str, jobs)) or "No job was due.")
