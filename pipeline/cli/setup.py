"""`init`, `up` and `down`."""

from typing import Annotated, Any, Literal

import typer

from ...streams.errors import ConfigError
from .options import DEFAULT_HOME, HomeOption, JsonOption, Source, open_home
from .terminal import log, show, table


def init(
    source: Source,
    window: Annotated[str | None, typer.Option(metavar="LENGTH", help="Such as 1h or 7d.")] = None,
    task: Annotated[
        Literal["edge", "node", "link"] | None, typer.Option(help="What to score.")
    ] = None,
    force: Annotated[bool, typer.Option("--force", help="Replace the config file.")] = False,
    home: HomeOption = DEFAULT_HOME,
    as_json: JsonOption = False,
) -> None:
    """Write a commented deftstream.toml for a source."""
    from ...streams.sources.catalog import open_source

    place, recording = open_home(home), open_source(source)
    overrides = {"window": {"length": window}, "stream": {"task": task}}
    chosen = place.initialise(recording, overrides, replace=force)
    config = place.config()
    if config.stream.task not in ["link", *recording.labels["kind"].unique().to_pylist()]:
        log.warning("%s has no labels on %ss to train on", source, config.stream.task)
    counts = {kind: len(getattr(recording, kind)) for kind in ("edges", "nodes", "labels")}
    counts["windows"] = len(recording.span(config.spec))
    show(
        {"config": str(place.config_file), "source": source, **counts, "settings": chosen},
        as_json,
        f"Wrote {place.config_file} for {source}: "
        f"{', '.join(f'{count:,} {name}' for name, count in counts.items() if count)}.\n\n"
        f"{table(['setting', 'value'], _flatten(chosen))}",
    )


def up(home: HomeOption = DEFAULT_HOME, as_json: JsonOption = False) -> None:
    """Start a local Apache Kafka, and create the stream's topics."""
    place = open_home(home)
    config = place.config()
    if config.kafka.bootstrap:
        raise ConfigError(
            f"kafka.bootstrap is {config.kafka.bootstrap}, so no command would use a local broker. "
            "Clear it first."
        )
    bootstrap = place.broker.start()
    place.cluster(config).create_topics(config.topic_names, config.kafka.partitions)
    show({"bootstrap": bootstrap}, as_json, f"Kafka is ready at {bootstrap}.")


def down(home: HomeOption = DEFAULT_HOME, as_json: JsonOption = False) -> None:
    """Stop the local Kafka. Its topics are kept."""
    stopped = open_home(home).broker.stop()
    show({"stopped": stopped}, as_json, "Stopped Kafka." if stopped else "Kafka was not running.")


def _flatten(settings: dict[str, Any], prefix: str = "") -> list[tuple[str, Any]]:
    rows = []
    for key, value in settings.items():
        rows += (
            _flatten(value, f"{prefix}{key}.")
            if isinstance(value, dict)
            else [(prefix + key, value)]
        )
    return rows
