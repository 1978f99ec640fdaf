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
        serve(home, config, listener, lambda url: show({"url": url}, as_json, invitation(url)))


def invitation(url: str) -> str:
    return f"The console is at {url} until Ctrl-C."


def serve(
    home: "Home", config: "Config", listener: "Listener", announce: Callable[[str], None]
) -> None:
    """Serve until a signal. `announce` is given the address to open, with any token in it."""
    from ..console.app import create_app
    from ..console.context import open_context
    from ..console.server import server_for

    with ExitStack() as stack:
        with progress("Reading commits") as advance:
            context = stack.enter_context(open_context(home, config, advance))
        app = create_app(context, listener.token)
        server, token = server_for(app, listener), app.config["ADDRESS_TOKEN"]
        announce(f"{listener.url}?token={token}" if token else listener.url)
        sys.stdout.flush()
        server.run()
