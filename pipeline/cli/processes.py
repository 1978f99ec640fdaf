"""The commands that run a service: `worker`, `serve`, `webhook`, `console` and `trainer`."""

import sys
from collections.abc import Callable
from contextlib import ExitStack, suppress
from dataclasses import asdict
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Annotated

import typer

from ...streams.errors import ConfigError
from .options import DEFAULT_HOME, HomeOption, JsonOption, open_initialised
from .terminal import interrupt_on_signals, progress, show

if TYPE_CHECKING:
    from ..archive import JobRecord
    from ..config import Config, Home
    from ..engine import ActiveModels
    from ..services.operations import Listener
    from ..services.worker import Totals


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
    from ..services.worker import share_one_heap

    share_one_heap()

    import asyncio

    from ..sources import cluster_for

    if reread and start is None:
        raise ConfigError("--reread needs --from, to say how far back.")
    start_ms = None if start is None else _parse_start(start)
    home, config = open_initialised(home_dir, migrate=False)
    cluster = cluster_for(home, config)

    from ..services.operations import Metrics, serve_metrics

    # Probes are answered from here on, through the slow imports and the loading of the model.
    metrics = Metrics()
    with serve_metrics(metrics, config.metrics):
        from ..lifecycle.registry import watch_registry
        from ..migration import migrate
        from ..policies import watch_rules
        from ..services.worker import StartPosition, run_worker, stop_on_signals, tuned_interpreter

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


def serve(
    host: Annotated[
        str | None, typer.Option(metavar="ADDRESS", help="Any but loopback needs a token.")
    ] = None,
    port: Annotated[
        int | None, typer.Option(metavar="N", help="8720, or 0 for a free one.")
    ] = None,
    home_dir: HomeOption = DEFAULT_HOME,
    as_json: JsonOption = False,
) -> None:
    """Decide on each payment over HTTP as it arrives: allow, review or block."""
    from ..services.operations import open_listener

    interrupt_on_signals()
    home, config = open_initialised(home_dir, {"serve": {"host": host, "port": port}})
    with open_listener(config.serve) as listener:
        from ..services.serve import run_server

        text = f"POST payments to {listener.url}v1/decisions, once {listener.url}readyz passes."
        show({"url": listener.url}, as_json, text)
        sys.stdout.flush()
        run_server(home, config, listener)


def webhook(
    until_idle: Annotated[
        bool, typer.Option("--until-idle", help="Exit once all is sent or refused.")
    ] = False,
    skip_past: Annotated[
        bool, typer.Option("--skip-past", help="Send only what happens from now on.")
    ] = False,
    home_dir: HomeOption = DEFAULT_HOME,
    as_json: JsonOption = False,
) -> None:
    """Post each alert, drift alarm and promotion to webhook.url, signed and at least once."""
    from ..services.webhook import WebhookService

    service = WebhookService(*open_initialised(home_dir, migrate=False))
    if skip_past:
        service.skip_past()
    interrupt_on_signals()
    with suppress(KeyboardInterrupt):
        service.run(until_idle=until_idle)
    counts = ", ".join(f"{name} {count:,}" for name, count in service.totals.items())
    show(service.totals, as_json, f"Events: {counts}.")


def console(
    host: Annotated[
        str | None, typer.Option(metavar="ADDRESS", help="Any but loopback needs a sign-in.")
    ] = None,
    port: Annotated[
        int | None, typer.Option(metavar="N", help="8710, or 0 for a free one.")
    ] = None,
    home_dir: HomeOption = DEFAULT_HOME,
    as_json: JsonOption = False,
) -> None:
    """Serve the web console: cases and alerts to work, the stream's health, and the models."""
    from ..services.operations import open_listener

    interrupt_on_signals()
    home, config = open_initialised(home_dir, {"console": {"host": host, "port": port}})
    with open_listener(config.console) as listener:
        serve_console(
            home, config, listener, lambda url: show({"url": url}, as_json, invitation(url))
        )


def invitation(url: str) -> str:
    return f"The console is at {url} until Ctrl-C."


def serve_console(
    home: "Home", config: "Config", listener: "Listener", announce: Callable[[str], None]
) -> None:
    """Serve until a signal. `announce` is given the address to open, with any token in it."""
    from ..services.console import create_app, open_context, server_for

    with ExitStack() as stack:
        with progress("Reading commits") as advance:
            context = stack.enter_context(open_context(home, config, advance))
        app = create_app(context, listener.token)
        server, token = server_for(app, listener), app.config["ADDRESS_TOKEN"]
        announce(f"{listener.url}?token={token}" if token else listener.url)
        sys.stdout.flush()
        server.run()


def trainer(
    until_idle: Annotated[
        bool, typer.Option("--until-idle", help="Exit once no job is due.")
    ] = False,
    home_dir: HomeOption = DEFAULT_HOME,
    as_json: JsonOption = False,
) -> None:
    """Watch for drift, and run retraining jobs, one at a time."""
    from ..sources import cluster_for

    home, config = open_initialised(home_dir)
    cluster = cluster_for(home, config)

    from ..lifecycle.retraining import serve

    jobs: list[JobRecord] = []
    interrupt_on_signals()
    serve(home, config, cluster, jobs.append, until_idle=until_idle)
    show({"jobs": jobs}, as_json, "\n".join(map(str, jobs)) or "No job was due.")
