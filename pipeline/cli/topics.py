"""The commands for the broker and its topics: `up`, `down`, `replay` and `tail`."""

import re
import sys
from dataclasses import replace
from itertools import chain, islice
from typing import Annotated, Literal, get_args

import typer

from ...streams.errors import ConfigError
from .options import (
    DEFAULT_HOME,
    HomeOption,
    JsonOption,
    ShardOption,
    Source,
    latest_accepted_time,
    open_home,
    open_initialised,
    open_with_source,
    require_fitting_shard,
    require_two_classes,
)
from .terminal import log, progress, show


def up(home_dir: HomeOption = DEFAULT_HOME, as_json: JsonOption = False) -> None:
    """Start a local Apache Kafka, and create the stream's topics."""
    from ...streams.kafka import declare_sharding
    from ..sources import cluster_for, local_broker

    home = open_home(home_dir)
    config = home.config()
    if config.kafka.bootstrap:
        raise ConfigError(
            f"kafka.bootstrap is {config.kafka.bootstrap}, so no command would use a local broker. "
            "Clear it first."
        )
    bootstrap = local_broker(home).start()
    cluster = cluster_for(home, config)
    cluster.create_topics(config.topic_names, config.kafka.partitions)
    declare_sharding(cluster, config.topic_names.checkpoints, sharded=config.sharded)
    show({"bootstrap": bootstrap}, as_json, f"Kafka is ready at {bootstrap}.")


def down(home_dir: HomeOption = DEFAULT_HOME, as_json: JsonOption = False) -> None:
    """Stop the local Kafka. Its topics are kept."""
    from ..sources import local_broker

    stopped = local_broker(open_home(home_dir)).stop()
    show({"stopped": stopped}, as_json, "Stopped Kafka." if stopped else "Kafka was not running.")


def replay(
    source: Source,
    speed: Annotated[
        float | None,
        typer.Option(metavar="X", help="Event seconds, or steps, a second. Left out: full speed."),
    ] = None,
    windows: Annotated[
        str,
        typer.Option(
            metavar="A:B", help="From the source's window A, counting from 0, to before B."
        ),
    ] = ":",
    shard: ShardOption = None,
    force: Annotated[bool, typer.Option("--force", help="Write even to your own topics.")] = False,
    home_dir: HomeOption = DEFAULT_HOME,
    as_json: JsonOption = False,
) -> None:
    """Publish a source as a stream."""
    import asyncio

    from ...streams.kafka import Replay, declare_sharding
    from ..sources import cluster_for, encoder_for

    if speed is not None and not 0 < speed < float("inf"):
        raise ConfigError("--speed must be a positive number.")
    home, recording, config = open_with_source(home_dir, source)
    require_two_classes(recording)
    require_fitting_shard(shard, config)
    if config.users_topics and not force:
        raise ConfigError(
            f"{config.users_topics[0]} is a topic of your own, named in the config, and a replay "
            "would mix its records with yours. Use --force if you mean that."
        )
    chosen = _choose_windows(windows, recording.span(config.spec))
    cluster = cluster_for(home, config)
    topics = config.topic_names
    cluster.create_topics(topics, config.kafka.partitions, config.unused_topics)
    declare_sharding(cluster, topics.checkpoints, sharded=config.sharded)
    with progress("Replaying records") as advance:
        job = Replay(
            recording,
            config.spec,
            encoder_for(config),
            chosen,
            speed,
            latest_accepted_time(config),
            shard,
        )
        sent = asyncio.run(
            job.run(cluster, replace(topics, labels=config.own_labels_topic), advance)
        )
    if kept_back := job.count_kept_back():
        log.warning(
            "Labels kept back, as they are dated in the future and a worker would reject them: "
            "%s. A replay after their dates will send them.",
            f"{kept_back:,}",
        )
    counts = ", ".join(f"{count:,} {kind}" for kind, count in sent.items() if count) or "nothing"
    show(sent | {"windows": len(chosen)}, as_json, f"Published {counts} in {len(chosen)} windows.")


def _choose_windows(text: str, span: range) -> range:
    match = re.fullmatch(r"(\d{0,18}):(\d{0,18})", text)
    chosen = span[slice(*(int(n) if n else None for n in match.groups()))] if match else None
    if not chosen:
        raise ConfigError(f"--windows {text} must be A:B with A below B, within 0:{len(span)}.")
    return chosen


def tail(
    topic: Annotated[
        str,
        typer.Argument(
            metavar="TOPIC",
            help="scores, revisions, account_scores, alerts, cases, decisions, resolutions, "
            "previews, windows or rejected.",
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
    from ...streams.ingest.schema_registry import Output
    from ...streams.kafka import read
    from ..sources import cluster_for, deserializer_for

    home, config = open_initialised(home_dir, migrate=False)
    outputs = {
        name: getattr(config.topic_names, name) for name in (*get_args(Output), "resolutions")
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
