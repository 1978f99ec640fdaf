"""The `replay` command."""

import re
from dataclasses import replace
from typing import Annotated

import typer

from ...streams.errors import ConfigError
from .logs import log
from .options import (
    DEFAULT_HOME,
    HomeOption,
    JsonOption,
    ShardOption,
    Source,
    latest_accepted_time,
    open_with_source,
    require_fitting_shard,
    require_two_classes,
)
from .terminal import progress, show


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

    from ...streams.kafka.replay import Replay
    from ...streams.kafka.sharding import declare_sharding
    from ..runtime.brokers import cluster_for
    from ..runtime.codecs import encoder_for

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
