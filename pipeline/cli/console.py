"""The `console` command."""

import sys
from collections.abc import Callable
from contextlib import ExitStack
from typing import TYPE_CHECKING, Annotated

import typer

from .options import DEFAULT_HOME, HomeOption, JsonOption, open_initialised
from .terminal import interrupt_on_signals, progress, show

if TYPE_CHECKING:
    from ..config.config import Config
    from ..config.home import Home
    from ..operations.listener import Listener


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
    from ..operations.listener import open_listener

    interrupt_on_signals()
    home, config = open_initialised(home_dir, {"console": {"host": host, "port": port}})
    with open_listener(config.console) as listener:
        serve(
            home,
            config,
            listener,
            lambda: show({"url": listener.url}, as_json, invitation(listener)),
        )


def invitation(listener: "Listener") -> str:
    return f"The console is at {listener.url} until Ctrl-C."


def serve(
    home: "Home", config: "Config", listener: "Listener", announce: Callable[[], None]
) -> None:
    """Until a signal."""
    from ..console.app import create_app
    from ..console.context import open_context
    from ..console.server import server_for

    with ExitStack() as stack:
        with progress("Reading commits") as advance:
            context = stack.enter_context(open_context(home, config, advance))
        server = server_for(create_app(context, listener.token), listener)
        announce()
        sys.stdout.flush()
        server.run()
