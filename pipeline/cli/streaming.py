"""`replay`, `sample`, `worker` and `tail`."""

import re
import sys
import time
from collections import Counter
from dataclasses import asdict, replace
from datetime import UTC, datetime
from itertools import chain, islice
from typing import TYPE_CHECKING, Annotated, Any, Literal

import msgspec
import typer

from ...streams.errors import ConfigError
from ...streams.serde.mapping import FieldMapping
from .logs import log
from .options import (
    DEFAULT_HOME,
    HomeOption,
    JsonOption,
    ShardOption,
    Source,
    open_initialised,
    open_with_source,
    require_fitting_shard,
    require_two_classes,
)
from .terminal import progress, show, table

if TYPE_CHECKING:
    from ..config.config import Config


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
    home: HomeOption = DEFAULT_HOME,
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
    place, recording, config = open_with_source(home, source)
    require_two_classes(recording)
    require_fitting_shard(shard, config)
    if config.users_topics and not force:
        raise ConfigError(
            f"{config.users_topics[0]} is a topic of your own, named in the config, and a replay "
            "would mix its records with yours. Use --force if you mean that."
        )
    chosen = _choose_windows(windows, recording.span(config.spec))
    cluster, topics = cluster_for(place, config), config.topic_names
    cluster.create_topics(topics, config.kafka.partitions, config.unused_topics)
    declare_sharding(cluster, topics.checkpoints, sharded=config.sharded)
    with progress("Replaying records") as advance:
        plan = Replay(
            recording, config.spec, encoder_for(config), chosen, speed, _latest(config), shard
        )
        sent = asyncio.run(plan.run(cluster, topics, advance))
    if kept_back := plan.count_kept_back():
        log.warning(
            "Labels kept back, as they are dated in the future and a worker would reject them: "
            "%s. A replay after their dates will send them.",
            f"{kept_back:,}",
        )
    counts = ", ".join(f"{count:,} {kind}" for kind, count in sent.items() if count) or "nothing"
    show(sent | {"windows": len(chosen)}, as_json, f"Published {counts} in {len(chosen)} windows.")


def sample(home: HomeOption = DEFAULT_HOME, as_json: JsonOption = False) -> None:
    """Show how the edge topic's newest messages decode. It changes nothing."""
    from ...streams.kafka.reading import read
    from ...streams.serde.decoding import Batch
    from ..runtime.brokers import cluster_for
    from ..runtime.codecs import decoder_for, encoder_for
    from ..worker.mapping_checks import mapping_warnings

    place, config = open_initialised(home)
    topic, decoder = config.topic_names.edges, decoder_for(config)
    values = list(
        chain.from_iterable(read(cluster_for(place, config), topic, back=100, follow=False))
    )
    decoded = decoder.decode("edges", Batch(topic, 0, range(len(values)), values), _latest(config))
    native = replace(encoder_for(config), layout=FieldMapping())
    edges = [msgspec.json.decode(each) for each in native.inputs("edges", decoded.rows[-5:])]
    refusals = Counter((each.reason, each.detail) for each in decoded.rejected).most_common(5)
    notes = [f"Rejected {count} as {reason}: {detail!r}" for (reason, detail), count in refusals]
    notes += mapping_warnings(decoded.rows, config)

    counts = {
        "messages": len(values),
        "edges": len(decoded.rows),
        "rejected": len(decoded.rejected),
    }
    lines = [f"{len(decoded.rows)} of the newest {len(values)} messages in {topic} are edges."]
    if edges:
        names = ["id", "src", "dst", "time", "amount", "features"]
        lines += ["", table(names, [[each.get(name) for name in names] for each in edges]), ""]
    show(counts | {"examples": edges, "notes": notes}, as_json, "\n".join(lines + notes).rstrip())


def worker(
    until_idle: Annotated[
        bool, typer.Option("--until-idle", help="Exit once all input is read and committed.")
    ] = False,
    start: Annotated[
        str | None,
        typer.Option(
            "--from",
            metavar="earliest|latest|TIME",
            help="Where to start if there is no offset to go on from. "
            "TIME is that of Kafka's record timestamps.",
        ),
    ] = None,
    reread: Annotated[
        bool, typer.Option("--reread", help="Go back to --from for edges, as after a bad mapping.")
    ] = False,
    home: HomeOption = DEFAULT_HOME,
    as_json: JsonOption = False,
) -> None:
    """Score the stream with the champion: the Faust app."""
    import asyncio

    from ..runtime.brokers import cluster_for

    if reread and start is None:
        raise ConfigError("--reread needs --from, to say how far back.")
    start_ms = None if start is None else _parse_start(start)
    place, config = open_initialised(home)
    cluster = cluster_for(place, config)

    from ..operations.metrics import Metrics
    from ..operations.server import serving

    # Probes are answered from here on, through the slow imports and the loading of the model.
    with serving(metrics := Metrics(), config.metrics):
        from ..worker.position import Start
        from ..worker.registry_watcher import watch_registry
        from ..worker.run import run_worker, stop_on_signals
        from ..worker.tuning import tuned_interpreter

        async def serve(active_models: Any) -> Any:
            stream = config, cluster, place.archive_uri(config), active_models, stop_on_signals()
            begin = None if start_ms is None else Start(start_ms, reread)
            return await run_worker(*stream, until_idle=until_idle, start=begin, metrics=metrics)

        with watch_registry(place, config) as active_models, tuned_interpreter():
            totals = asyncio.run(serve(active_models))
    counts = asdict(totals)
    waiting, gaps = counts.pop("waiting"), counts.pop("gaps")
    collected = counts.pop("collected")
    text = f"Committed: {', '.join(f'{name} {count:,}' for name, count in counts.items())}."
    if collected and not active_models.champion:
        text += (
            f"\nWindows collected: {collected:,}. Make a first model: deftstream train --promote"
        )
    if waiting:
        text += f"\nEdges that wait for their window to close: {waiting:,}."
    show(totals, as_json, "\nGap: ".join([text, *gaps]))


def tail(
    topic: Annotated[
        str, typer.Argument(metavar="TOPIC", help="scores, alerts, previews, windows or rejected.")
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
    home: HomeOption = DEFAULT_HOME,
    as_json: JsonOption = False,
) -> None:
    """Follow an output topic, printing one JSON record a line."""
    from ...streams.kafka.reading import read
    from ..runtime.brokers import cluster_for

    place, config = open_initialised(home)
    outputs = {
        name: getattr(config.topic_names, name)
        for name in ("scores", "alerts", "previews", "windows", "rejected")
    }
    if (name := outputs.get(topic, topic)) not in outputs.values():
        raise ConfigError(f"{topic!r} is not an output topic. Choose one of: {', '.join(outputs)}.")
    back = {"recent": 10, "earliest": sys.maxsize, "latest": 0}[start]
    batches = read(cluster_for(place, config), name, back=back, follow=not (until_idle or as_json))
    values = islice(chain.from_iterable(batches), limit)
    if as_json:
        sys.stdout.buffer.write(b"[" + b",".join(values) + b"]\n")
        return
    for value in values:
        sys.stdout.buffer.write(value + b"\n")
        sys.stdout.buffer.flush()


def _choose_windows(text: str, span: range) -> range:
    match = re.fullmatch(r"(\d{0,18}):(\d{0,18})", text)
    chosen = span[slice(*(int(n) if n else None for n in match.groups()))] if match else None
    if not chosen:
        raise ConfigError(f"--windows {text} must be A:B with A below B, within 0:{len(span)}.")
    return chosen


def _parse_start(text: str) -> float:
    """Milliseconds since the epoch."""
    if text in ("earliest", "latest"):
        return float("-inf" if text == "earliest" else "inf")
    try:
        moment = datetime.fromisoformat(text)
    except ValueError:
        raise ConfigError(
            f"--from {text} must be earliest, latest or a time such as 2025-01-31T08:00:00Z."
        ) from None
    return (moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp() * 1_000


def _latest(config: "Config") -> int:
    """The last time that a worker would now accept."""
    from ...streams.records.times import SECOND
    from ...streams.windowing.spec import NEVER

    now = int(time.time() * SECOND)
    return -NEVER if config.axis.stepped else now + config.future_tolerance
