"""The `models` group of commands, and how a model's thresholds are printed."""

import tempfile
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from ...streams.errors import ConfigError
from ..config import MOMENTS, Moment
from .options import (
    DEFAULT_HOME,
    SOURCES,
    HomeOption,
    JsonOption,
    LabelsOption,
    open_initialised,
    open_with_source,
    with_labels,
)
from .terminal import log, progress, show, table

if TYPE_CHECKING:
    from ...models.core import OperatingPoint
    from ..engine import Model
    from ..lifecycle.registry import Registry

# The figures that are shown if any is above 0, with their names and formats.
_FIGURES = {
    "pr_auc": ("PR-AUC", ".3f"),
    "precision": ("Precision", ".3f"),
    "recall": ("Recall", ".3f"),
    "alerts_per_day": ("Alerts a day", ",.1f"),
    "blocks_per_day": ("  of which blocked", ",.1f"),
    "false_declines_per_day": ("  of which licit", ",.1f"),
    "money_caught_per_day": ("Fraud money caught a day", ",.2f"),
    "money_missed_per_day": ("Fraud money missed a day", ",.2f"),
    "loss_per_day": ("Loss a day, with costs", ",.2f"),
}


def as_fields(model: "Model") -> dict[str, Any]:
    """The keys that `--json` has for a model's operating points."""

    def fields(point: "OperatingPoint") -> dict[str, Any]:
        names = ("threshold", "block_threshold", "targets", "validation")
        return {name: getattr(point, name) for name in names}

    arrival = model.arrival and fields(model.arrival.operating_point)
    return fields(model.detector.operating_point) | {
        "arrival": arrival,
        "revision_threshold": model.reviser and model.reviser.later_threshold,
    }


def as_table(model: "Model") -> str:
    """A column for the window's model, and one for any arrival model."""
    points = [each.operating_point for each in (model.detector, model.arrival) if each]
    rows = [
        ["Review from the score", *(_threshold(each.threshold) for each in points)],
        ["Block from the score", *(_threshold(each.block_threshold) for each in points)],
    ]
    if (reviser := model.reviser) and reviser.stage.later.slope:
        later = _threshold(reviser.later_threshold)
        rows.insert(1, ["  or from the revised score", later, ""][: 1 + len(points)])
    for key, (name, form) in _FIGURES.items():
        values = [each.validation.get(key, 0) for each in points]
        if any(values):
            rows.append([name, *(format(value, form) for value in values)])
    return table(["", "at close", "at arrival"][: 1 + len(points)], rows)


def _threshold(score: float | None) -> str:
    from ..features import probability

    return "never" if score is None or score > 1 else probability(score)


models = typer.Typer(help="The registered models.", no_args_is_help=True)

VersionArgument = Annotated[str, typer.Argument(metavar="VERSION")]
_TARGETS = "f1, budget, loss, never, per_day=N, precision=P or score=S."


@models.command("list")
def list_models(home_dir: HomeOption = DEFAULT_HOME, as_json: JsonOption = False) -> None:
    """List the versions."""
    versions = _open(home_dir).versions()
    tags = ("scorer", "source", "split", "validation_pr_auc", "gate", "shadow")
    rows = [
        [
            each.version,
            "champion" if each.champion else "challenger" if each.challenger else "",
            each.created,
            *map(each.tags.get, tags),
        ]
        for each in versions
    ]
    show(versions, as_json, table(["version", "alias", "created", *tags], rows))


@models.command()
def promote(
    version: VersionArgument, home_dir: HomeOption = DEFAULT_HOME, as_json: JsonOption = False
) -> None:
    """Make a version the champion, whatever the gate said. Running workers take it up."""
    registry = _open(home_dir)
    registry.promote(version)
    if any(each.champion and each.tags.get("gate") == "refused" for each in registry.versions()):
        log.warning("The gate had refused this version. `models rollback` undoes this")
    show({"champion": version}, as_json, f"Model version {version} is the champion.")


@models.command()
def rollback(home_dir: HomeOption = DEFAULT_HOME, as_json: JsonOption = False) -> None:
    """Go back to the champion before this one."""
    old, new = _open(home_dir).roll_back()
    text = f"Model version {new} is the champion again, in place of {old}."
    show({"champion": new, "replaced": old}, as_json, text)


@models.command()
def shadow(
    version: Annotated[str, typer.Argument(metavar="VERSION|none")],
    home_dir: HomeOption = DEFAULT_HOME,
    as_json: JsonOption = False,
) -> None:
    """Make a version the challenger: its scores are archived, and never alert."""
    chosen = None if version == "none" else version
    _open(home_dir).challenge(chosen)
    text = f"Model version {chosen} is the challenger." if chosen else "There is no challenger."
    show({"challenger": chosen}, as_json, text)


@models.command()
def gate(
    version: VersionArgument, home_dir: HomeOption = DEFAULT_HOME, as_json: JsonOption = False
) -> None:
    """Judge a version against the champion, and record the result. If refused, exit with 1."""
    home, config = open_initialised(home_dir)

    from ..archive import Archive
    from ..lifecycle.registry import Registry
    from ..lifecycle.retraining import RetrainingDataset, run_gate

    registry = Registry(home, config)
    candidate = registry.load(version)
    champion = registry.serving()
    archive = Archive(home.archive_uri(config), config.axis)
    with tempfile.TemporaryDirectory(prefix="deftstream-") as folder:
        dataset = RetrainingDataset(archive, config, Path(folder))
        if champion and champion.version == version:
            champion = None
        result, _ = run_gate(dataset, candidate, champion, config)
    registry.tag(version, result.tags("gate"))
    word = "passes" if result.passed else "is refused by"
    show(result, as_json, f"Version {version} {word} the gate. {result}")
    raise typer.Exit(0 if result.passed else 1)


@models.command()
def report(
    version: VersionArgument,
    source: Annotated[
        str | None, typer.Argument(metavar="[SOURCE]", help=f"{SOURCES} Left out: the archive.")
    ] = None,
    out: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Left out: validation-VERSION.html.")
    ] = None,
    labels: LabelsOption = None,
    home_dir: HomeOption = DEFAULT_HOME,
    as_json: JsonOption = False,
) -> None:
    """Measure a version on what it has not seen, and write its validation report as HTML."""
    out, overrides = out or Path(f"validation-{version}.html"), with_labels(source, labels)
    if out.suffix.lower() not in (".html", ".htm") or out.is_dir() or not out.parent.is_dir():
        raise ConfigError(f"--out {out}: name a .html file in a folder that exists.")

    from ..archive import Archive, MetadataStore
    from ..lifecycle.registry import Registry
    from ..lifecycle.training import ArchiveTrainingSource, RecordedTrainingSource
    from ..lifecycle.validation import write_report

    if source is None:
        home, config = open_initialised(home_dir)
        archive = Archive(home.archive_uri(config), config.axis)
        sources = ArchiveTrainingSource.of_shards(archive, config) if archive.shards() else []
    else:
        home, recording, config = open_with_source(home_dir, source, overrides)
        archive = Archive(home.archive_uri(config), config.axis)
        sources = [RecordedTrainingSource(recording, config.spec)]
    alarms = MetadataStore(archive.store).alarms()
    with progress("Scoring windows") as advance:
        written = write_report(Registry(home, config), version, config, sources, alarms, advance)
    out.write_text(written.html, "utf-8")
    text = f"Wrote the report of version {version} to {out}, and to its MLflow run."
    if not written.unseen_frauds:
        text += " No mature fraud follows its own windows, so it has little but its validation."
    fields = {"unseen_frauds": written.unseen_frauds, "artifact": written.artifact}
    show({"version": version, "out": str(out), **fields}, as_json, text)


@models.command()
def threshold(
    version: VersionArgument,
    review: Annotated[str | None, typer.Option(metavar="TARGET", help=_TARGETS)] = None,
    block: Annotated[str | None, typer.Option(metavar="TARGET", help="The same choices.")] = None,
    review_cost: Annotated[float | None, typer.Option(metavar="X", help="Of one review.")] = None,
    decline_cost: Annotated[
        float | None, typer.Option(metavar="X", help="Of blocking a licit payment.")
    ] = None,
    fraud_cost: Annotated[
        float | None, typer.Option(metavar="X", help="Of a missed fraud, besides its amount.")
    ] = None,
    at: Annotated[Moment | None, typer.Option(help="Which model's. Left out: both.")] = None,
    live: Annotated[
        bool, typer.Option("--live", help="Choose on the stream's mature windows, not validation.")
    ] = False,
    promote: Annotated[bool, typer.Option("--promote", help="Make it the champion.")] = False,
    home_dir: HomeOption = DEFAULT_HOME,
    as_json: JsonOption = False,
) -> None:
    """Register a version's weights again, with other thresholds for review and for blocking."""
    given = {"review": review, "block": block, "review_cost": review_cost}
    given |= {"decline_cost": decline_cost, "fraud_cost": fraud_cost}
    changes = {name: value for name, value in given.items() if value is not None}
    if not (changes or live):
        raise ConfigError(f"Give --review or --block a target: {_TARGETS}")
    home, config = open_initialised(home_dir)

    from ..archive import Archive
    from ..lifecycle.registry import Registry
    from ..lifecycle.retraining import RetrainingDataset, register_with_targets, with_targets
    from ..lifecycle.validation import write_report

    registry = Registry(home, config)
    model = registry.load(version)
    if at == "arrival":
        model.require_arrival()
    with tempfile.TemporaryDirectory(prefix="deftstream-") as folder:
        archive = Archive(home.archive_uri(config), config.axis)
        dataset = RetrainingDataset(archive, config, Path(folder)) if live else None
        model = with_targets(model, changes, [at] if at else MOMENTS, config, dataset)
    new = register_with_targets(registry, model)
    write_report(registry, new, config)
    if promote:
        registry.promote(new)
    show(
        {"version": new, "weights_of": version, "promoted": promote} | as_fields(model),
        as_json,
        f"Registered model version {new}, with the weights of version {version}.\n"
        f"\n{as_table(model)}\n\n"
        + ("It is the champion." if promote else f"To serve it: deftstream models promote {new}"),
    )


def _open(home_dir: Path) -> "Registry":
    home, config = open_initialised(home_dir, migrate=False)

    from ..lifecycle.registry import Registry

    return Registry(home, config)
