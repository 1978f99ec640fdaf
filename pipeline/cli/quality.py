"""The `quality` command."""

from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated

import typer

from ...streams.errors import ConfigError
from .options import DEFAULT_HOME, HomeOption, JsonOption, open_initialised
from .terminal import show, table

if TYPE_CHECKING:
    from ..retraining.monitoring.arrival_quality import Replayed
    from ..retraining.monitoring.quality import Quality

_LAST = (
    "How many mature windows, or a duration such as 12h. With auto: 30 days, and 30 windows or "
    "more, with a line for each day."
)


def quality(
    last: Annotated[str, typer.Option(metavar="N", help=_LAST)] = "auto",
    replay: Annotated[
        bool,
        typer.Option(
            "--replay",
            help="Also score the archive with the arrival model, and compare its served inputs.",
        ),
    ] = False,
    home_dir: HomeOption = DEFAULT_HOME,
    as_json: JsonOption = False,
) -> None:
    """Live quality at close and at arrival, by model version, from the labels as they stand."""
    home, config = open_initialised(home_dir)

    from ..archive.archive import Archive
    from ..config.retraining import AUTO, count_windows
    from ..retraining.monitoring.arrival_quality import measure_decisions, replay_arrivals
    from ..retraining.monitoring.quality import measure

    count = None
    if last != AUTO:
        value = int(last) if last.isdecimal() else last
        try:
            count = count_windows("--last", value, config.axis, config.spec, least=1)
        except ValueError as error:
            raise ConfigError(f"{error}.") from None

    archive, recent = Archive(home.archive_uri(config), config.axis), count or config.periods.recent
    report, served = measure(archive, config, count), measure_decisions(archive, config, recent)
    lines = ["No window that its model had not been fitted on is mature yet."]
    if report.windows:
        lines = [_table(report.windows + report.models)]
        if report.presumed_licit:
            lines.append("Rows that nobody has labelled count as licit.")
    if report.mature_after:
        lines.append(f"Windows younger than {report.mature_after} are not measured yet.")
    if report.late_labels.count:
        lines.append(report.late_labels.warning)
    if served:
        lines += ["", "At arrival, as `serve` decided:", _table(served)]
    replayed = None
    if replay:
        from ..registry.registry import Registry

        model = Registry(home, config).champion().require_arrival()
        replayed = replay_arrivals(archive, config, recent, model)
        lines += _describe(replayed)
    elif report.windows and not served:
        lines += [
            "",
            "`serve` decided none of these. For the arrival model's quality, add --replay.",
        ]
    result = asdict(report) | {"arrival": served, "replayed": replayed}
    show(result, as_json, "\n".join(lines))


def _table(rows: "list[Quality]") -> str:
    def cells(each: "Quality") -> list[object]:
        figures = (each.pr_auc, each.precision, each.recall)
        return [
            "all" if each.window is None else each.window,
            f"{each.model} (shadow)" if each.shadow else each.model or "rules",
            *(f"{count:,}" for count in (each.labelled, each.illicit)),
            *(None if figure is None else f"{figure:.3f}" for figure in figures),
            *(f"{money:,.2f}" for money in (each.money_caught, each.money_missed)),
        ]

    header = ["window", "model", "labelled", "illicit", "PR-AUC", "precision", "recall"]
    return table([*header, "money caught", "money missed"], list(map(cells, rows)))


def _describe(replayed: "Replayed") -> list[str]:
    lines = ["", "The champion has been fitted on every mature window, or none is mature yet."]
    if replayed.quality:
        lines = [
            "",
            "At arrival, replayed from the archive with no rules:",
            _table([replayed.quality]),
        ]
    if skew := replayed.skew:
        lines.append(
            f"\nOf {skew.decisions:,} decisions, {skew.inputs_differ:.2%} of the inputs differ "
            f"from the replay's. Scores differ by {skew.mean_score_difference:.2g} on average, and "
            f"{skew.flags_differ:.2%} cross the threshold."
        )
        lines += [f"  {name}: {share:.1%}" for name, share in skew.columns.items()]
    return lines
