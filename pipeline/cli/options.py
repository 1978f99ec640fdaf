"""The arguments that several commands share, and the functions that open and check them."""

import time
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from ...models.core import ScorerName
from ...streams.errors import ConfigError

if TYPE_CHECKING:
    from ...streams.windowing import Source as OpenSource
    from ..config import Config, Home, Settings

DEFAULT_HOME = Path(".deftstream")
SOURCES = (
    "A file or a folder of CSV, JSON Lines, Parquet or Avro, or a dataset: bitcoin-otc, "
    "bitcoin-alpha, elliptic, fraud-handbook, reddit, simulated; or, for evaluate, "
    "uci, as-733, sbm, brain."
)

HomeOption = Annotated[
    Path,
    typer.Option(
        "--home",
        envvar="DEFTSTREAM_HOME",
        metavar="DIR",
        file_okay=False,
        help="The stream's folder.",
    ),
]
JsonOption = Annotated[bool, typer.Option("--json", help="Print one JSON document.")]
Source = Annotated[str, typer.Argument(metavar="SOURCE", help=SOURCES)]

SplitOption = Annotated[
    str | None,
    typer.Option(metavar="A/B", help="Train on the first A windows, validate on the next B."),
]
ShardOption = Annotated[
    int | None,
    typer.Option(metavar="N", min=0, help="With sharding, the partition that SOURCE belongs to."),
]
LabelsOption = Annotated[
    Path | None,
    typer.Option(metavar="FILE", exists=True, help="A second file, of labels."),
]
ScorerOption = Annotated[ScorerName | None, typer.Option(help="The kind of model.")]
FeaturesOption = Annotated[
    Literal["v3", "v2", "v1", "paper"] | None,
    typer.Option(help="Feature set 3, 2 or 1, or the paper's degrees and own features."),
]


def open_home(folder: Path) -> "Home":
    from ..migration import home as migration

    return migration.open_home(folder)


def open_with_source(
    folder: Path, source: str, overrides: "Settings | None" = None, *, migrate: bool = False
) -> "tuple[Home, OpenSource, Config]":
    """Open a home and a SOURCE, a dataset or a user's file, with the config for the two."""
    from ...streams.datasets import open_source, users_file
    from ..migration import home as migration
    from ..sources import config_for_dataset, config_for_file

    home = open_home(folder)
    if migrate:
        migration.migrate(home)
    if path := users_file(source):
        from ..sources import open_file_source

        config = config_for_file(home, path, overrides)
        return home, open_file_source(path, config), config
    recording = open_source(source)
    return home, recording, config_for_dataset(home, recording, overrides)


def with_labels(source: str | None, labels: Path | None) -> "Settings":
    """The config overrides that `--labels` stands for."""
    from ...streams.datasets import users_file

    if labels is None:
        return {}
    if source is None or not users_file(source):
        raise ConfigError("--labels goes with a SOURCE that is a file of your own.")
    return {"labels": {"file": {"path": str(labels.absolute())}}}


def open_initialised(
    folder: Path, overrides: "Settings | None" = None, *, migrate: bool = True
) -> "tuple[Home, Config]":
    """Open a home that must exist, unless the environment holds the settings.

    Args:
        migrate: Whether to bring it to the present format, which snapshots of history must be in.
            A command that reads none leaves the home as it is.
    """
    from ..config import read_environment
    from ..migration import home as migration

    home = open_home(folder)
    if not home.folder.is_dir() and not read_environment():
        raise ConfigError(
            f"There is no home at {home.folder}. Name it with --home or DEFTSTREAM_HOME, "
            "or make one with `deftstream init SOURCE`."
        )
    if migrate:
        migration.migrate(home)
    config = home.config(overrides)
    if any(each.where for each in config.aggregates):
        from ..state.aggregates import EdgeSelection

        for each in config.aggregate_definitions.values():
            EdgeSelection(each, config.history_config)  # which refuses a mistake, before any work
    return home, config


def require_two_classes(recording: "OpenSource") -> None:
    """Refuse a dataset with more classes than licit and illicit."""
    if recording.classes > 2:
        raise ConfigError(
            f"{recording.name} has {recording.classes} classes, and a stream's labels have two. "
            "Use `deftstream evaluate`."
        )


def require_fitting_shard(shard: int | None, config: "Config") -> None:
    """Check `--shard` against the config. A source is one graph, and so goes to one shard."""
    if config.sharded == (shard is None):
        raise ConfigError('--shard is needed with window.sharding = "partition", and only then.')
    if not config.topics.edges and (shard or 0) >= config.kafka.partitions:
        raise ConfigError(
            f"No worker would read shard {shard}: shards are the partitions of edges, from 0, and "
            f"kafka.partitions is {config.kafka.partitions}."
        )


def latest_accepted_time(config: "Config") -> int:
    """The latest event time, in ticks, that a worker would accept at this moment."""
    from ...streams.records import SECOND
    from ...streams.windowing import FOREVER

    now = int(time.time() * SECOND)
    return FOREVER if config.axis.stepped else now + config.future_tolerance
