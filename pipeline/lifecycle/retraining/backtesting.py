"""Backtests retraining: runs the trainer over a source, and compares with a frozen first model.

A simulated worker and the trainer take turns, a window at a time, with no broker.
"""

import logging
import tempfile
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import msgspec
import numpy as np
import pyarrow.compute as pc

from ....models.core import pr_auc
from ....streams.errors import ConfigError
from ....streams.records import columns
from ....streams.windowing import Source
from ...archive import Alarm, Archive, JobRecord, MetadataStore, Store
from ...checkpoints import PendingCommit
from ...config import Config, Home, Storage
from ...engine import ALL_WINDOWS, ServedModel, WindowResult
from ...labels import GroundTruth, Maturity, Subjects, presumes_licit
from ...maintenance import Backfill
from ..evaluation import offline
from ..monitoring import LabelledScores
from ..registry import CHALLENGER, CHAMPION, Registry
from ..training import (
    RecordedTrainingSource,
    fitted_windows,
    ground_truth,
    parameters,
    train,
    with_delay_of,
)
from .plots import draw_backtest
from .trainer import Trainer

log = logging.getLogger(__name__)


def simulate_stream(
    source: Source, home: Home, config: Config, registry: Registry, trainer: Trainer
) -> Iterator[PendingCommit]:
    """Stream a source into the home's archive, starting with the registry's champion.

    A job takes no event time: a model that it promotes scores the very next window.

    Yields:
        The contents of each commit.
    """
    first = registry.champion()
    archive = Archive(home.archive_uri(config), config.axis)
    stream = Backfill(archive, config, first, alerts=True, windows_at_once=1)
    checkpointed, engine = stream.checkpointed, stream.checkpointed.engine

    def served(
        current: ServedModel | None, version: str | None, *, alerts: bool
    ) -> ServedModel | None:
        """Load and warm a model version, unless `current` is that version already."""
        if version is None or (current and current.model.version == version):
            return current if version else None
        checkpointed.prepare_for(model := registry.load(version))
        return engine.warmed(model, alerts=alerts)

    for pending in stream.run(source, close_all=True):
        yield pending
        # The first model has seen labels up to the end of the window after its own.
        if (
            pending.results
            and pending.results[-1].window.index >= first.metadata.fitted.stop
            and trainer.step()
        ):
            aliases = registry.aliases()
            checkpointed.serve(served(checkpointed.champion, aliases[CHAMPION], alerts=True))
            engine.challenger = served(engine.challenger, aliases.get(CHALLENGER), alerts=False)


_MIN_LOSS = 0.05  # of PR-AUC: a share of less would be mostly noise

_ByWindow = dict[int, LabelledScores]


@dataclass(frozen=True, slots=True)
class PrAucs:
    """The PR-AUC of the frozen model and of the retrained ones, pooled over the same windows."""

    frozen: float
    retrained: float


@dataclass(frozen=True, slots=True)
class SeedResult:
    """The backtest with one seed.

    Attributes:
        validation: The first model's PR-AUC in validation.
        unseen: Over all windows that the first model was not fitted on.
        last_quarter: Over the last quarter of the source.
    """

    seed: int
    validation: float
    unseen: PrAucs
    last_quarter: PrAucs
    alarms: list[Alarm]
    jobs: list[JobRecord]


@dataclass(frozen=True, slots=True)
class Backtest:
    """A backtest's report. Its figures are the means of the `SeedResult`s.

    Attributes:
        split: The first model's split.
        won_back: The share that retraining recovers of the PR-AUC which the frozen model has lost
            by the last quarter. None if it has lost too little to tell.
        run_id: The MLflow run that holds the report.
        plot: The URI of the plot.
    """

    source: str
    split: str
    validation: float
    unseen: PrAucs
    last_quarter: PrAucs
    won_back: float | None
    seeds: list[SeedResult]
    run_id: str
    plot: str


def backtest(source: Source, config: Config, registry: Registry, seeds: int) -> Backtest:
    """Run the backtest with so many seeds, and log its report to `registry`.

    Each seed's models and archive are in a scratch home, which is deleted.
    """
    past = RecordedTrainingSource(source, config.spec)
    config = with_delay_of(past, config)
    split, fitted = fitted_windows(past, config, test=True)
    truth = ground_truth(past, config, Maturity.of(config))
    quarter = max(past.span.stop - len(past.span) // 4, fitted.stop)
    about = parameters(config) | {"split": split, "seeds": seeds}
    with registry.run(f"backtest {source.name}", about) as run:
        results, windows, curves = [], [], {"frozen": [], "retrained": []}
        for seed in range(config.train.seed, config.train.seed + seeds):
            log.info("Backtest with seed %d", seed)
            settings = replace(config.train, seed=seed, split=str(split))
            seeded = replace(
                config,
                gate=replace(config.gate, second_person=False),
                train=settings,
                storage=Storage(retention=config.storage.retention),
            )
            result, labelled = _one_seed(source, seeded, truth, fitted.stop, quarter)
            results.append(result)
            windows = [w for w, rows in labelled["frozen"].items() if rows.illicit and rows.licit]
            for name, each in curves.items():
                each.append([_pooled_pr_auc(labelled[name], range(w, w + 1)) for w in windows])

        validation = float(np.mean([each.validation for each in results]))
        unseen, last = (
            _mean([getattr(r, name) for r in results]) for name in ("unseen", "last_quarter")
        )
        lost = validation - last.frozen
        report = Backtest(
            source=source.name,
            split=str(split),
            validation=validation,
            unseen=unseen,
            last_quarter=last,
            won_back=(last.retrained - last.frozen) / lost if lost > _MIN_LOSS else None,
            seeds=results,
            run_id=run.id,
            plot=run.artifact_uri("backtest/backtest.png"),
        )
        events = {
            "alarm": [alarm.window for alarm in results[0].alarms],
            "promotion": [j.window or 0 for j in results[0].jobs if j.outcome == "promoted"],
        }
        with run.folder("backtest") as folder:
            quality = {name: np.array(each) for name, each in curves.items()}
            draw_backtest(source.name, windows, quality, events, folder / "backtest.png")
            (folder / "results.json").write_bytes(msgspec.json.format(msgspec.json.encode(report)))
        run.log_metrics({f"{name}/last_quarter_pr_auc": getattr(last, name) for name in curves})
    return report


def _one_seed(
    source: Source, config: Config, truth: GroundTruth, start: int, quarter: int
) -> tuple[SeedResult, dict[str, _ByWindow]]:
    """Return the result, and the "frozen" and "retrained" scores.

    They are of the windows from `start` on. The last quarter begins with `quarter`.
    """
    with tempfile.TemporaryDirectory(prefix="deftstream-") as folder:
        home = Home(Path(folder))
        registry = Registry(home, config)
        first = train(
            RecordedTrainingSource(source, config.spec), config, registry, lambda _: None
        ).model
        registry.promote(first.version)
        # Nobody is there to promote by hand.
        config = replace(config, retrain=replace(config.retrain, promote="auto"))
        commits = simulate_stream(source, home, config, registry, Trainer(home, config, registry))
        labelled = {
            "frozen": _with_labels(offline.score(source, config, first), truth, start),
            "retrained": _with_labels(
                (each for commit in commits for each in commit.results), truth, start
            ),
        }
        if presumes_licit(
            (e.census for e in labelled["frozen"].values()), config, first.label_figures
        ):
            labelled = {
                name: {window: rows.presumed_licit() for window, rows in each.items()}
                for name, each in labelled.items()
            }
        metadata_store = MetadataStore(Store(home.archive_uri(config)))
        unseen, last = (
            PrAucs(**{name: _pooled_pr_auc(each, windows) for name, each in labelled.items()})
            for windows in (ALL_WINDOWS, range(quarter, ALL_WINDOWS.stop))
        )
        validation = first.detector.operating_point.validation["pr_auc"]
        result = SeedResult(
            seed=config.train.seed,
            validation=validation,
            unseen=unseen,
            last_quarter=last,
            alarms=metadata_store.alarms(),
            jobs=metadata_store.jobs(),
        )
    return result, labelled


def _with_labels(results: Iterable[WindowResult], truth: GroundTruth, start: int) -> _ByWindow:
    labelled = {}
    for each in results:
        rows = each.scores.filter(~pc.field("in_sample"))
        if len(rows) and each.window.index >= start:
            scores, alerts = columns.array(rows, "score"), columns.array(rows, "alert")
            labels, withheld = truth.targets_and_withheld(Subjects.with_payers(rows))
            labelled[each.window.index] = LabelledScores.of(labels, scores, alerts, withheld)
    return labelled


def _pooled_pr_auc(labelled: _ByWindow, windows: range) -> float:
    parts = [rows for window, rows in labelled.items() if window in windows]
    if not parts or not (rows := LabelledScores.pool(parts)).illicit or not rows.licit:
        raise ConfigError(
            "The source's last quarter has no mature labels of both classes to judge by."
        )
    return pr_auc(rows.labels, rows.scores)


def _mean(pairs: list[PrAucs]) -> PrAucs:
    frozen, retrained = np.mean([(each.frozen, each.retrained) for each in pairs], axis=0).tolist()
    return PrAucs(frozen, retrained)
