"""The `status` command."""

import textwrap

import typer

from .options import DEFAULT_HOME, HomeOption, JsonOption, open_initialised
from .terminal import printable, show

_INDENT = 19


def status(home_dir: HomeOption = DEFAULT_HOME, as_json: JsonOption = False) -> None:
    """Say whether the broker, topics, worker, archive, champion and trainer are well."""
    home, config = open_initialised(home_dir)

    from ..operations.status import examine

    findings = examine(home, config)
    lines = []
    for name, finding in findings.items():
        head = f"{name:10}{finding.state}".ljust(_INDENT)
        for text in filter(None, (finding.detail, finding.remedy)):
            lines += textwrap.wrap(
                printable(text),
                100,
                initial_indent=head,
                subsequent_indent=" " * _INDENT,
                break_long_words=False,
                break_on_hyphens=False,
            )
            head = " " * _INDENT
    well = all(each.state != "down" for each in findings.values())
    show({"stream": config.stream.name, "well": well, "parts": findings}, as_json, "\n".join(lines))
    if not well:
        raise typer.Exit(1)
