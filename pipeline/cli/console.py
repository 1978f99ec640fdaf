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
    from ..console.server import Listener


def console(
    host: Annotated[
        str | None, typer.Option(metavar="ADDRESS", help="Any but loopback needs a token.")
    ] = None,
    port: Annotated[
        int | None, typer.Option(metavar="N", help="8710, or 0 for a free one.")
    ] = None,
    home_dir: HomeOption = DEFAULT_HOME,
    as_json: JsonOption = False,
) -> None:
    """Serve the web console: alerts to judge, the stream's health, and the models."""
    from ..console.server import open_door

    interrupt_on_signals()
    home, config = open_initialised(home_dir, {"console": {"host": host, "port": port}})
    with open_door(config.console) as door:
        serve(home, config, door, lambda: show({"url": door.url}, as_json, invitation(door)))


def invitation(door: "Listener") -> str:
    return f"The console is at {door.url} until Ctrl-C."


def serve(home: "Home", config: "Config", door: "Listener", announce: Callable[[], None]) -> None:
    """Until a signal."""
    from ..console.app import create_app
    from ..console.context import open_desk

    with ExitStack() as stack:
        with progress("Reading commits") as advance:
            desk = stack.enter_context(open_desk(home, config, advance))
        server = door.server(create_app(desk, door.token))
        announce()
        sys.stdout.flush()
        server.run()
