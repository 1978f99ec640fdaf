"""The `quality` command."""

from typing import TYPE_CHECKING, Annotated

import typer

from .options import (
    DEFAULT_HOME,
    HomeOption,
    JsonOption,
    open_initialised,
)
from .terminal import show, table

if TYPE_CHECKING:
    from ..retraining.monitoring.quality import Quality


def quality(
    last: Annotated[int, typer.Option(metavar="N", min=1, help="How many mature windows.")] = 30,
    home_dir: HomeOption = DEFAULT_HOME,
    as_json: JsonOption = False,
) -> None:
    """Live quality by window and by model version, from the labels as they stand."""
    home, config = open_initialised(home_dir)

    from ..archive.archive import Archive
    from ..retraining.monitoring.quality import measure

    def row(each: "Quality") -> list[object]:
        figures = (each.pr_auc, each.precision, each.recall)
        return [
            "all" if each.window is None else each.window,
            each.model + " (shadow)" * each.shadow,
            *(f"{count:,}" for count in (each.labelled, each.illicit)),
            *(None if figure is None else f"{figure:.3f}" for figure in figures),
        ]

    report = measure(Archive(home.archive_uri(config), config.axis), config, last)
    header = ["window", "model", "labelled", "illicit", "PR-AUC", "precision", "recall"]
    text = "No window that its model had not been fitted on is mature yet."
    if report.windows:
        text = table(header, [row(each) for each in report.windows + report.models])
    show(report, as_json, text)
