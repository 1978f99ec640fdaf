"""The `serve` command."""

import sys
from typing import Annotated

import typer

from .options import DEFAULT_HOME, HomeOption, JsonOption, open_initialised
from .terminal import interrupt_on_signals, show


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
    from ..operations.listener import open_listener

    interrupt_on_signals()
    home, config = open_initialised(home_dir, {"serve": {"host": host, "port": port}})
    with open_listener(config.serve) as listener:
        from ..serve.run import run_server

        text = f"POST payments to {listener.url}v1/decisions, once {listener.url}readyz passes."
        show({"url": listener.url}, as_json, text)
        sys.stdout.flush()
        run_server(home, config, listener)
