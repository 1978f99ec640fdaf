"""The `tail` command."""

import sys
from itertools import chain, islice
from typing import Annotated, Literal

import typer

from ...streams.errors import ConfigError
from .options import (
    DEFAULT_HOME,
    HomeOption,
    JsonOption,
    open_initialised,
)


def tail(
    topic: Annotated[
        str,
        typer.Argument(
            metavar="TOPIC", help="scores, alerts, cases, decisions, previews, windows or rejected."
        ),
    ],
    start: Annotated[
        Literal["recent", "earliest", "latest"], typer.Option("--from", help="Where to start.")
    ] = "recent",
    limit: Annotated[
        int | None, typer.Option(metavar="N", min=0, help="Exit after N records.")
    ] = None,
    until_idle: Annotated[
        bool, typer.Option("--until-idle", help="Exit at the topic's end, as --json does.")
    ] = False,
    home_dir: HomeOption = DEFAULT_HOME,
    as_json: JsonOption = False,
) -> None:
    """Follow an output topic, printing one JSON record a line."""
    from ...streams.kafka.reading import read
    from ..runtime.brokers import cluster_for
    from ..runtime.codecs import deserializer_for

    home, config = open_initialised(home_dir, migrate=False)
    outputs = {
        name: getattr(config.topic_names, name)
        for name in ("scores", "alerts", "cases", "decisions", "previews", "windows", "rejected")
    }
    if (name := outputs.get(topic, topic)) not in outputs.values():
        raise ConfigError(f"{topic!r} is not an output topic. Choose one of: {', '.join(outputs)}.")
    back = {"recent": 10, "earliest": sys.maxsize, "latest": 0}[start]
    batches = read(cluster_for(home, config), name, back=back, follow=not (until_idle or as_json))
    reader = deserializer_for(config)
    values = (reader.as_json(each, name) for each in islice(chain.from_iterable(batches), limit))
    if as_json:
        sys.stdout.buffer.write(b"[" + b",".join(values) + b"]\n")
        return
    for value in values:
        sys.stdout.buffer.write(value + b"\n")
        sys.stdout.buffer.flush()
