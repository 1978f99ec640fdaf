"""The `webhook` command."""

from contextlib import suppress
from typing import Annotated

import typer

from .options import DEFAULT_HOME, HomeOption, JsonOption, open_initialised
from .terminal import interrupt_on_signals, show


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
    from ..webhook.service import WebhookService

    service = WebhookService(*open_initialised(home_dir, migrate=False))
    if skip_past:
        service.skip_past()
    interrupt_on_signals()
    with suppress(KeyboardInterrupt):
        service.run(until_idle=until_idle)
    counts = ", ".join(f"{name} {count:,}" for name, count in service.totals.items())
    show(service.totals, as_json, f"Events: {counts}.")
