"""The `status` command."""

import textwrap

import typer

from .options import DEFAULT_HOME, HomeOption, JsonOption, open_initialised
from .terminal import printable, show

_STATE_WIDTH = 9


def status(home_dir: HomeOption = DEFAULT_HOME, as_json: JsonOption = False) -> None:
    """Say whether the broker, topics, worker, archive, champion and trainer are well."""
    home, config = open_initialised(home_dir, migrate=False)

    from ..operations.status import examine

    findings = examine(home, config)
    lines, width = [], max(map(len, findings)) + 2
    for name, finding in findings.items():
        head = f"{name:{width}}{finding.state:{_STATE_WIDTH}}"
        indent = " " * len(head)
        for text in filter(None, (finding.detail, finding.remedy)):
            lines += textwrap.wrap(
                printable(text),
                100,
                initial_indent=head,
                subsequent_indent=indent,
                break_long_words=False,
                break_on_hyphens=False,
            )
            head = indent
    well = all(each.state != "down" for each in findings.values())
    show({"stream": config.stream.name, "well": well, "parts": findings}, as_json, "\n".join(lines))
    if not well:
        raise typer.Exit(1)
