"""What retraining would have been worth: the loop over history, beside a model left frozen."""

import logging
import tempfile
from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path

import msgspec
import numpy as np
import pyarrow.compute as pc

from ...models.core.devices import choose_device
from ...models.core.metrics import pr_auc
from ...streams.datasets.source import Source
from ...streams.errors import ConfigError
from ...streams.records import columns
from ..archive.metadata_store import Alarm, JobRecord, MetadataStore
from ..archive.store import Store
from ..config.config import Config
from ..config.home import Home
from ..config.sections import Storage
from ..labels.ground_truth import GroundTruth
from ..labels.maturity import Maturity
from ..labels.subjects import Subjects
from ..registry.registry import Registry
from ..runtime import offline
from ..scoring.engine import WindowResult
from ..training.examples import fitted_windows
from ..training.sources import RecordedTrainingSource, ground_truth
from ..training.train import parameters, train
from .monitoring.labelled_scores import LabelledScores
from .plots import draw_backtest
from .simulation import simulate_stream
from .trainer import Trainer

log = logging.getLogger(__name__)

_LEAST_LOSS = 0.05  # of PR-AUC: a share of less would be mostly noise

_ByWindow = dict[int, LabelledScores]


@dataclass(frozen=True, slots=True)
class Pair:
    """Pooled PR-AUC."""

    frozen: float
    retrained: float


@dataclass(frozen=True, slots=True)
class SeedResult:
    """`validation` is the first model's PR-AUC before it was frozen."""

    seed: int
    validation: float
    unseen: Pair
    last_quarter: Pair
    alarms: list[Alarm]
    jobs: list[JobRecord]


@dataclass(frozen=True, slots=True)
class Backtest:
    """Means over the seeds. `won_back` is of what the frozen model has lost by the last quarter."""

    source: str
    split: str
    validation: float
    unseen: Pair
    last_quarter: Pair
    won_back: float | None
    seeds: list[SeedResult]
    run_id: str
    plot: str


def backtest(source: Source, config: Config, registry: Registry, seeds: int) -> Backtest:
    """Only the result goes to `registry`: each seed's models and archive are in a scratch home."""
    past = RecordedTrainingSource(source, config.spec)
    split, fitted = fitted_windows(past, config, test=True)
    truth = ground_truth(past, config, Maturity.of(config))
    quarter = max(past.span.stop - len(past.span) // 4, fitted.stop)
    about = parameters(config, str(choose_device(config.runtime.device)))
    with registry.run(f"backtest {source.name}", about | {"split": split, "seeds": seeds}) as run:
        results, windows, curves = [], [], {"frozen": [], "retrained": []}
        for seed in range(config.train.seed, config.train.seed + seeds):
            log.info("Backtest with seed %d", seed)
            settings = replace(config.train, seed=seed, split=str(split))
            seeded = replace(
                config, train=settings, storage=Storage(retention=config.storage.retention)
            )
            result, judged = _one_seed(source, seeded, truth, quarter)
            results.append(result)
            windows = [w for w, rows in judged["frozen"].items() if rows.illicit and rows.licit]
            for name, each in curves.items():
                each.append([_pooled(judged[name], range(w, w + 1)) for w in windows])

        validation = float(np.mean([each.validation for each in results]))
        unseen, last = (
            _mean([getattr(r, name) for r in results]) for name in ("unseen", "last_quarter")
        )
        lost = validation - last.frozen
        report = Backtest(
            *(source.name, str(split), validation, unseen, last),
            won_back=(last.retrained - last.frozen) / lost if lost > _LEAST_LOSS else None,
            seeds=results,
            run_id=run.id,
            plot=run.artifact_uri("backtest/backtest.png"),
        )
        events = {
            "alarm": [alarm.window for alarm in results[0].alarms],
            "promotion": [j.window or 0 for j in results[0].jobs if j.outcome == "promoted"],
        }
        with tempfile.TemporaryDirectory(prefix="deftstream-") as folder:
            quality = {name: np.array(each) for name, each in curves.items()}
            draw_backtest(source.name, windows, quality, events, Path(folder, "backtest.png"))
            Path(folder, "results.json").write_bytes(
                msgspec.json.format(msgspec.json.encode(report))
            )
            run.log_folder(Path(folder), "backtest")
        run.log_metrics({f"{name}/last_quarter_pr_auc": getattr(last, name) for name in curves})
    return report


def _one_seed(
    source: Source, config: Config, truth: GroundTruth, quarter: int
) -> tuple[SeedResult, dict[str, _ByWindow]]:
    with tempfile.TemporaryDirectory(prefix="deftstream-") as folder:
        home = Home(Path(folder))
        registry = Registry(home, config)
        first = train(
            RecordedTrainingSource(source, config.spec), config, registry, lambda _: None
        ).model
        registry.promote(first.version)
        # Nobody is there to promote by hand.
        config = replace(config, retrain=replace(config.retrain, promote="auto"))
        loop = simulate_stream(source, home, config, registry, Trainer(home, config, registry))
        judged = {
            "frozen": _judge(offline.score(source, config, first), truth),
            "retrained": _judge((each for work in loop for each in work.results), truth),
        }
        metadata_store = MetadataStore(Store(home.archive_uri(config)))
        unseen, last = (
            Pair(**{name: _pooled(each, windows) for name, each in judged.items()})
            for windows in (range(-(2**62), 2**62), range(quarter, 2**62))
        )
        validation = first.detector.operating_point.validation["pr_auc"]
        result = SeedResult(
            config.train.seed,
            validation,
            unseen,
            last,
            metadata_store.alarms(),
            metadata_store.jobs(),
        )
    return result, judged


def _judge(outcomes: Iterable[WindowResult], truth: GroundTruth) -> _ByWindow:
    judged = {}
    for each in outcomes:
        rows = each.scores.filter(~pc.field("in_sample"))
        if len(rows):
            window, scores = each.window.index, columns.array(rows, "score")
            judged[window] = LabelledScores.of(truth.targets(Subjects.of(rows)), scores, 1)
    return judged


def _pooled(judged: _ByWindow, windows: range) -> float:
    parts = [rows for window, rows in judged.items() if window in windows]
    if not parts or not (rows := LabelledScores.pool(parts)).illicit or not rows.licit:
        raise ConfigError(
            "The source's last quarter has no mature labels of both classes to judge by."
        )
    return pr_auc(rows.labels, rows.scores)


def _mean(pairs: list[Pair]) -> Pair:
    return Pair(*np.mean([(each.frozen, each.retrained) for each in pairs], axis=0).tolist())
