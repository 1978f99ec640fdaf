"""The `worker` command."""

from dataclasses import asdict
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Annotated

import typer

from ...streams.errors import ConfigError
from .options import (
    DEFAULT_HOME,
    HomeOption,
    JsonOption,
    open_initialised,
)
from .terminal import show

if TYPE_CHECKING:
    from ..scoring.active_models import ActiveModels
    from ..worker.totals import Totals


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
    from_backup: Annotated[
        bool,
        typer.Option(
            "--from-backup",
            help="The archive was restored: fill it again from Kafka, and publish nothing twice.",
        ),
    ] = False,
    home_dir: HomeOption = DEFAULT_HOME,
    as_json: JsonOption = False,
) -> None:
    """Score the stream with the champion: the Faust app."""
    from ..worker.allocator import share_one_heap

    share_one_heap()

    import asyncio

    from ..runtime.brokers import cluster_for

    if reread and start is None:
        raise ConfigError("--reread needs --from, to say how far back.")
    start_ms = None if start is None else _parse_start(start)
    home, config = open_initialised(home_dir, migrate=False)
    cluster = cluster_for(home, config)

    from ..operations.metrics import Metrics
    from ..operations.server import serve_metrics

    # Probes are answered from here on, through the slow imports and the loading of the model.
    metrics = Metrics()
    with serve_metrics(metrics, config.metrics):
        from ..migration.home import migrate
        from ..registry.watcher import watch_registry
        from ..runtime.rules_watcher import watch_rules
        from ..worker.resume_point import StartPosition
        from ..worker.run import run_worker, stop_on_signals
        from ..worker.tuning import tuned_interpreter

        migrate(home, take_over=True)
        config = home.config()  # to which this or another process's migration may have added

        async def serve(active_models: "ActiveModels") -> "Totals":
            return await run_worker(
                config,
                cluster,
                home.archive_uri(config),
                active_models,
                stop_on_signals(),
                until_idle=until_idle,
                start=None if start_ms is None else StartPosition(start_ms, reread),
                from_backup=from_backup,
                metrics=metrics,
            )

        with (
            watch_registry(home, config) as active_models,
            watch_rules(home, config, active_models.enforce) as rules,
            tuned_interpreter(),
        ):
            metrics.rules_broken.set_function(lambda: bool(rules.error))
            totals = asyncio.run(serve(active_models))
    counts = asdict(totals)
    waiting = counts.pop("waiting")
    gaps = counts.pop("gaps")
    collected = counts.pop("collected")
    text = f"Committed: {', '.join(f'{name} {count:,}' for name, count in counts.items())}."
    if collected and not active_models.champion:
        text += (
            f"\nWindows collected: {collected:,}. Make a first model: deftstream train --promote"
        )
    if waiting:
        text += f"\nEdges that wait for their window to close: {waiting:,}."
    show(totals, as_json, "\nGap: ".join([text, *gaps]))


def _parse_start(text: str) -> float:
    """Turn `--from` into milliseconds since the epoch: −∞ for earliest, +∞ for latest."""
    if text in ("earliest", "latest"):
        return float("-inf" if text == "earliest" else "inf")
    try:
        moment = datetime.fromisoformat(text)
    except ValueError:
        raise ConfigError(
            f"--from {text} must be earliest, latest or a time such as 2025-01-31T08:00:00Z."
        ) from None
    return (moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp() * 1_000
