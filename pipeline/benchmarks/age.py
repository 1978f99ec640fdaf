"""What grows with a stream's age: its files, and the time to restart, look back and retrain."""

import shutil
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from statistics import median

import pyarrow.compute as pc

from ...streams.ingest import Progress
from ...streams.windowing import Windower
from ..archive import Archive
from ..checkpoints import CheckpointedEngine, PendingCommit
from ..config import Config, Home
from ..engine import Model, ServedModel
from ..explain import ScoreReconstructor, explain, find_score
from ..lifecycle.retraining import RetrainingDataset
from ..services.operations import examine
from .harness import Harness

_EDGES, _YOUNG, _OLD = 2_000, 500, 5_000
_WINDOWS_A_WEEK = 7


@dataclass(frozen=True, slots=True)
class Age:
    """An archive after so many `commits`, and the median `seconds` of each job on it."""

    commits: int
    files: int
    megabytes: float
    seconds: dict[str, float]


def measure_age(harness: Harness) -> list[Age]:
    """Grow one archive, a daily window to a commit, and compare it with a copy of its youth."""
    workload = harness.workload
    settings, config = harness.new_stream()
    home = harness.home_with(settings, config, workload.model)
    ages = workload.scaled(_YOUNG, 20), workload.scaled(_OLD, 40)
    archive = Archive(home.archive_uri(config), config.axis)
    checkpointed = CheckpointedEngine(archive, config, ServedModel(workload.model))
    for window in workload.stream(ages[1], workload.scaled(_EDGES)).windows(config.spec):
        if window.index == ages[0]:
            shutil.copytree(str(archive), f"{archive}-young")
        if window.index < ages[1]:
            pending = PendingCommit([checkpointed.engine.step(window)])
            checkpointed.commit(pending, Progress({}), Windower(config.spec, window.index + 1))

    young = replace(config, storage=replace(config.storage, archive=f"{archive}-young"))
    configs, seconds = dict(zip(ages, (young, config), strict=True)), defaultdict(list)
    for _ in range(2 * workload.repeats - 1):
        for name, job in _JOBS.items():
            for age, each in configs.items():
                began_s = time.perf_counter()
                job(home, each, Archive(home.archive_uri(each), each.axis), workload.model)
                seconds[age, name].append(time.perf_counter() - began_s)
    found = []
    for age, each in configs.items():
        stamps = Archive(home.archive_uri(each), each.axis).store.stamps_under("").values()
        medians = {name: median(seconds[age, name]) for name in _JOBS}
        found.append(Age(age, len(stamps), sum(stamp.size for stamp in stamps) / 1e6, medians))
    return found


def _restart(_: Home, config: Config, archive: Archive, model: Model) -> None:
    last = archive.last()
    assert last
    CheckpointedEngine(archive, config, ServedModel(model)).resume(last, Windower(config.spec))


def _status(home: Home, config: Config, *_: object) -> None:
    examine(home, config)


def _explain(_: Home, config: Config, archive: Archive, model: Model) -> None:
    """Of the highest score of a week ago, found by its id alone."""
    last = archive.last()
    then = last and archive.commit(last.sequence - _WINDOWS_A_WEEK)
    assert then
    scores = archive.rows(then, "scores")
    id = scores["id"][pc.index(scores["score"], pc.max(scores["score"])).as_py()].as_py()
    reconstructor = ScoreReconstructor(archive, config, lambda _: model)
    explain(reconstructor, find_score(archive, config.task, id))


def _retraining(home: Home, config: Config, archive: Archive, _: Model) -> None:
    """All that a job does before its first epoch."""
    with tempfile.TemporaryDirectory(dir=home.folder) as folder:
        RetrainingDataset(archive, config, Path(folder))


_JOBS: dict[str, Callable[[Home, Config, Archive, Model], None]] = {
    "restart": _restart,
    "status": _status,
    "explain": _explain,
    "retraining": _retraining,
}
