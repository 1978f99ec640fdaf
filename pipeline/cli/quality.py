"""The `quality` command."""

from typing import TYPE_CHECKING, Annotated

import typer

from ...streams.errors import ConfigError
from .options import (
    DEFAULT_HOME,
    HomeOption,
    JsonOption,
    open_initialised,
)
from .terminal import show, table

if TYPE_CHECKING:
    from ..retraining.monitoring.quality import Quality

_LAST = (
    "How many mature windows, or a duration such as 12h. With auto: 30 days, and 30 windows or "
    "more, with a line for each day."
)


def quality(
    last: Annotated[str, typer.Option(metavar="N", help=_LAST)] = "auto",
    home_dir: HomeOption = DEFAULT_HOME,
    as_json: JsonOption = False,
) -> None:
    """Live quality by window and by model version, from the labels as they stand."""
    home, config = open_initialised(home_dir)

    from ..archive.archive import Archive
    from ..config.retraining import AUTO, count_windows
    from ..retraining.monitoring.quality import measure

    count = None
    if last != AUTO:
        value = int(last) if last.isdecimal() else last
        try:
            count = count_windows("--last", value, config.axis, config.spec, least=1)
        except ValueError as error:
            raise ConfigError(f"{error}.") from None

    def row(each: "Quality") -> list[object]:
        figures = (each.pr_auc, each.precision, each.recall)
        return [
            "all" if each.window is None else each.window,
            f"{each.model} (shadow)" if each.shadow else each.model,
            *(f"{count:,}" for count in (each.labelled, each.illicit)),
            *(None if figure is None else f"{figure:.3f}" for figure in figures),
        ]

    report = measure(Archive(home.archive_uri(config), config.axis), config, count)
    header = ["window", "model", "labelled", "illicit", "PR-AUC", "precision", "recall"]
    text = "No window that its model had not been fitted on is mature yet."
    if report.windows:
        text = table(header, [row(each) for each in report.windows + report.models])
    show(report, as_json, text)
