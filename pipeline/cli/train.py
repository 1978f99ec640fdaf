"""The `train` command."""

from typing import TYPE_CHECKING, Annotated

import typer

from ...streams.errors import ConfigError
from . import operating_points
from .options import (
    DEFAULT_HOME,
    SOURCES,
    HomeOption,
    JsonOption,
    LabelsOption,
    ScorerOption,
    SplitOption,
    open_initialised,
    open_with_source,
    require_two_classes,
    with_labels,
)
from .terminal import show, show_epoch

if TYPE_CHECKING:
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
    home_dir: HomeOption = DEFAULT_HOME,
    as_json: JsonOption = False,
) -> None:
    """Train a model, and register it in MLflow."""
    from ..archive.archive import Archive
    from ..training.sources import ArchiveTrainingSource, RecordedTrainingSource

    overrides = {"train": {"split": split, "seed": seed, "scorer": scorer}} | with_labels(
        source, labels
    )
    if source is None:
        home, config = open_initialised(home_dir, overrides)
        archive = _one_shard(Archive(home.archive_uri(config), config.axis), shard)
        training_source = ArchiveTrainingSource.open(archive, config)
    elif shard is not None:
        raise ConfigError("--shard picks a part of the archive, so it takes no SOURCE.")
    else:
        home, recording, config = open_with_source(home_dir, source, overrides)
        training_source = RecordedTrainingSource(recording, config.spec)
        require_two_classes(recording)

    from ..registry.registry import Registry
    from ..retraining.gate_blocking import lost_blocking
    from ..training.train import train as train_model

    registry = Registry(home, config)
    trained = train_model(training_source, config, registry, show_epoch)
    version = trained.model.version
    detector = trained.model.detector
    if promote:
        if cause := lost_blocking(trained.model, registry.serving(), config):
            raise ConfigError(f"Version {version} is registered, but not promoted. {cause}")
        registry.promote(version)
    quality = detector.operating_point.validation
    show(
        {
            "version": version,
            "scorer": detector.kind,
            "promoted": promote,
            "run_id": trained.run_id,
            "split": trained.split,
            "device": trained.device,
            **operating_points.as_fields(trained.model),
            "by_account": trained.by_account,
        },
        as_json,
        f"Registered model version {version}: {detector.kind}, split {trained.split}.\n"
        f"Validation{', by account' if trained.by_account else ''}: "
        f"PR-AUC {quality['pr_auc']:.3f} (base rate {quality['base_rate']:.3f}), "
        f"minority F1 {quality['minority_f1']:.3f} at threshold {detector.threshold:.3f}.\n"
        f"\n{operating_points.as_table(trained.model)}\n\n"
        + (
            "It is the champion."
            if promote
            else f"To serve it: deftstream models promote {version}"
        ),
    )


def _one_shard(archive: "Archive", wanted: int | None) -> "Archive":
    shards = [each.shard for each in archive.shards()]
    chosen = [each for each in shards if wanted in (None, each)]
    if shards and len(chosen) != 1:
        raise ConfigError(
            f"`train` reads one shard, and the archive has: {', '.join(map(str, shards))}. "
            "Name one with --shard, or learn from them all with `deftstream retrain`."
        )
    return archive.for_shard(chosen[0]) if chosen else archive
