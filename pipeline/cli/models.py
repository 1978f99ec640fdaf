"""`train` and `score`."""

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from ...streams.errors import ConfigError
from .options import (
    DEFAULT_HOME,
    SOURCES,
    HomeOption,
    JsonOption,
    LabelsOption,
    ScorerOption,
    Source,
    SplitOption,
    open_initialised,
    open_with_source,
    require_two_classes,
    with_labels,
)
from .terminal import progress, show, show_epoch

if TYPE_CHECKING:
    import pyarrow as pa

    from ..archive.archive import Archive


def train(
    source: Annotated[
        str | None, typer.Argument(metavar="[SOURCE]", help=f"{SOURCES} Left out: the archive.")
    ] = None,
    split: SplitOption = None,
    scorer: ScorerOption = None,
    seed: Annotated[int | None, typer.Option(metavar="N", help="The random seed.")] = None,
    promote: Annotated[bool, typer.Option("--promote", help="Make it the champion.")] = False,
    labels: LabelsOption = None,
    shard: Annotated[
        int | None, typer.Option(metavar="N", min=0, help="Whose archive to read, if several.")
    ] = None,
    home: HomeOption = DEFAULT_HOME,
    as_json: JsonOption = False,
) -> None:
    """Train a model, and register it in MLflow."""
    from ..archive.archive import Archive
    from ..training.sources import ArchiveTrainingSource, RecordedTrainingSource

    overrides = {"train": {"split": split, "seed": seed, "scorer": scorer}} | with_labels(
        source, labels
    )
    if source is None:
        place, config = open_initialised(home, overrides)
        archive = _one_shard(Archive(place.archive_uri(config), config.axis), shard)
        past = ArchiveTrainingSource.open(archive, config)
    elif shard is not None:
        raise ConfigError("--shard picks a part of the archive, so it takes no SOURCE.")
    else:
        place, recording, config = open_with_source(home, source, overrides)
        past = RecordedTrainingSource(recording, config.spec)
        require_two_classes(recording)

    from ..registry.registry import Registry
    from ..training.train import train as train_model

    models = Registry(place, config)
    trained = train_model(past, config, models, show_epoch)
    version, detector = trained.model.version, trained.model.detector
    if promote:
        models.promote(version)
    quality = detector.point.validation
    show(
        {
            "version": version,
            "scorer": detector.kind,
            "promoted": promote,
            "run_id": trained.run_id,
            "split": trained.split,
            "device": trained.device,
            "threshold": detector.threshold,
            "validation": quality,
            "by_account": trained.by_account,
        },
        as_json,
        f"Registered model version {version}: {detector.kind}, split {trained.split}.\n"
        f"Validation{', by account' * trained.by_account}: "
        f"PR-AUC {quality['pr_auc']:.3f} (base rate {quality['base_rate']:.3f}), "
        f"minority F1 {quality['minority_f1']:.3f} at threshold {detector.threshold:.3f}.\n"
        + (
            "It is the champion."
            if promote
            else f"To serve it: deftstream models promote {version}"
        ),
    )


def _one_shard(archive: "Archive", wanted: int | None) -> "Archive":
    held = [each.shard for each in archive.shards()]
    chosen = [each for each in held if wanted in (None, each)]
    if held and len(chosen) != 1:
        raise ConfigError(
            f"`train` reads one shard, and the archive has: {', '.join(map(str, held))}. Name one "
            "with --shard, or learn from them all with `deftstream retrain`."
        )
    return archive.for_shard(chosen[0]) if chosen else archive


def score(
    source: Source,
    out: Annotated[Path, typer.Option(metavar="FILE", help="A .parquet, .csv or .jsonl file.")],
    labels: LabelsOption = None,
    home: HomeOption = DEFAULT_HOME,
    as_json: JsonOption = False,
) -> None:
    """Score a source with the champion, from an empty history and with no broker."""
    from ..runtime.score_files import check_target, write_scores

    check_target(out)
    place, recording, config = open_with_source(home, source, with_labels(source, labels))
    if out.resolve() in (Path(source).resolve(), Path(config.labels.file.path).resolve()):
        raise ConfigError(f"--out {out} would overwrite the input. Name another file.")

    from ..registry.registry import Registry

    model, span = Registry(place, config).champion(), recording.span(config.spec)

    from ..runtime import offline

    totals = {"windows": 0, "scores": 0, "alerts": 0, "duplicates": 0, "conflicts": 0}
    in_sample = 0

    def scored() -> "Iterator[pa.Table]":
        nonlocal in_sample
        with progress("Scoring windows") as advance:
            for outcome in offline.score(recording, config, model):
                if summary := outcome.summary:
                    for name in totals:
                        totals[name] += getattr(summary, name, 1)
                    in_sample += int(outcome.scores["in_sample"].to_numpy().sum())
                    advance(summary.window - span.start + 1, len(span))
                    yield outcome.scores

    write_scores(scored(), out, config.axis)
    text = (
        f"Wrote {totals['scores']:,} scores of model {model.version} to {out}; "
        f"{totals['alerts']:,} are alerts."
    )
    if in_sample:
        text += f" {in_sample:,} are of rows that the model was fitted on, and never alert."
    if repeats := totals["duplicates"] + totals["conflicts"]:
        text += f" {repeats:,} rows repeat an id."
    show({"out": str(out), "model": model.version, **totals, "in_sample": in_sample}, as_json, text)
