"""A worker and a server on a history that is far larger than their memory."""

import logging
import shutil
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from itertools import islice

import numpy as np
import psutil
import pyarrow.compute as pc

from ...streams.datasets import Recording
from ...streams.errors import UnavailableError
from ...streams.windowing import NEVER, Window
from ..archive import Archive, Commit
from ..checkpoints import SNAPSHOT_EVERY_ROWS
from ..config import Config, Home, merge, to_config
from ..maintenance import Backfill
from .harness import Harness, TimedWorker, Workload, moved_to, named

log = logging.getLogger(__name__)

_ACCOUNTS, _PAST_WINDOWS, _PAST_EDGES = 10_000_000, 100, 1_000_000
_IN_FULL = 67  # of those windows. The others only fill the edge index, which saves time.
_DISK_BYTES = 50 * 10**9
_EDGES, _WINDOWS = 50_000, 54
# The kill and the end each come just before a snapshot is due, when there is most to replay.
_KILLED_AFTER = 33


@dataclass(frozen=True, slots=True)
class LargeHistory:
    """The figures of a stream that remembers so many `accounts` and `edges`.

    Attributes:
        disk_gb: The size of the snapshot from which the worker starts.
        page_cache_gb: What the system's whole page cache held when the worker was killed.
        worker_gb: The peak of the memory that cannot be paged out. Likewise `server_gb`.
        usual_edges_per_s: The rate on the same windows with no past.
        recovery_s: From SIGKILL until a new worker has committed a further window.
        server_ready_s: From a server's start until it is ready.
    """

    accounts: int
    edges: int
    disk_gb: float
    page_cache_gb: float
    worker_gb: float
    server_gb: float
    edges_per_s: float
    usual_edges_per_s: float
    recovery_s: float
    server_ready_s: float


def measure_large_history(harness: Harness) -> LargeHistory:
    """Give a stream its past, and then score, kill, recover and serve on top of that."""
    workload = replace(harness.workload, decides=True)
    if shutil.disk_usage(harness.folder).free < (needed := workload.scaled(_DISK_BYTES)):
        raise UnavailableError(f"It needs {needed / 1e9:.0f} GB of free disk.")
    archive = (harness.folder / "large-history").resolve()
    remember_past(workload, Home(harness.folder), str(archive))
    return measure_on(harness, workload, str(archive))


def remember_past(workload: Workload, home: Home, uri: str) -> None:
    """Take the past through history, unscored, and leave its snapshot in an archive."""
    settings = merge(workload.settings, {"runtime": {"disk": str(home.folder / "state")}})
    config = to_config(settings, "The benchmark")
    backfill = Backfill(Archive(uri, config.axis), config, workload.model)
    windows = _past(workload, config, range(-_PAST_WINDOWS - 1, 0))
    history = backfill.checkpointed.engine.history
    for n, past in enumerate(islice(windows, _PAST_WINDOWS)):
        history.advance(past if n < _IN_FULL else Window.empty(past.index), read=False)
        if n >= _IN_FULL:
            history.edges.deduplicate(past.edges, past.index, NEVER)
        log.info("Window %d of the past is in history", past.index)
    backfill.checkpointed.snapshots.trigger.rows = SNAPSHOT_EVERY_ROWS
    last = next(windows).edges[: workload.scaled(_EDGES)].drop_columns(["window", "late"])
    list(backfill.run(Recording("past", last), close_all=True))


def measure_on(harness: Harness, workload: Workload, uri: str) -> LargeHistory:
    """Time the services on an archive that `remember_past` has filled."""
    # Smaller windows would all be committed together, and leave nothing to recover to.
    accounts, edges = workload.scaled(_ACCOUNTS), workload.scaled(_EDGES, 20_000)
    usual = workload.stream(_WINDOWS, edges)
    with harness.worker({"topics": harness.publish(usual)}, workload) as worker:
        usual_rate = edges * _windows_per_s(worker)

    topics = harness.publish(replace(usual, edges=workload.spread_over(usual.edges, accounts)))
    settings, config = harness.new_stream({"topics": topics, "storage": {"archive": uri}})
    home = harness.home_with(settings, config, workload.model)
    archive = Archive(uri, config.axis)
    snapshot = (last := archive.last()) and last.snapshot
    disk = sum(archive.store.stamp(file).size for file in snapshot.all_files) if snapshot else 0
    with harness.worker_in(home) as worker:
        rate = edges * _windows_per_s(worker)
        peak, cached = worker.process.peak_unpageable_bytes, psutil.virtual_memory().cached
        killed_s, killed_at = time.monotonic(), time.time_ns() // 1_000
    with harness.worker_in(home) as worker:
        _commit_where(worker, lambda commit: commit.made_at > killed_at)
        recovery_s = time.monotonic() - killed_s
        worker.wait_for_window(_WINDOWS - 1)
        peak = max(peak, worker.process.peak_unpageable_bytes)
    started_s = time.monotonic()
    with harness.server_in(home) as (server, _):
        ready_s = time.monotonic() - started_s
    return LargeHistory(
        accounts=accounts,
        edges=_PAST_WINDOWS * workload.scaled(_PAST_EDGES),
        disk_gb=disk / 1e9,
        page_cache_gb=cached / 1e9,
        worker_gb=peak / 1e9,
        server_gb=server.peak_unpageable_bytes / 1e9,
        edges_per_s=rate,
        usual_edges_per_s=usual_rate,
        recovery_s=recovery_s,
        server_ready_s=ready_s,
    )


def _windows_per_s(worker: TimedWorker) -> float:
    """From a worker's first commit, until it is to be killed."""
    _commit_where(worker, lambda commit: commit.progress.offsets)
    began_s = time.monotonic()
    last = _commit_where(worker, lambda commit: commit.progress.first_open > _KILLED_AFTER)
    return last.progress.first_open / (time.monotonic() - began_s)


def _commit_where(worker: TimedWorker, holds: Callable[[Commit], object]) -> Commit:
    """Wait until a worker's last commit is of some kind, and return it."""
    seen: list[Commit] = []

    def look() -> bool:
        seen[:] = filter(holds, filter(None, [worker.archive.last()]))
        return bool(seen)

    worker.process.wait_for(look)
    return seen[0]


def _past(workload: Workload, config: Config, indexes: range) -> Iterator[Window]:
    """One simulated window again and again, each time among other accounts."""
    [day] = Recording("day", workload.payments(1, workload.scaled(_PAST_EDGES))).windows(
        config.spec
    )
    accounts, active = workload.scaled(_ACCOUNTS), len(day.edges) // 4
    rng, queue = np.random.default_rng(1), np.empty(0, np.int64)
    for index in indexes:
        if len(queue) < active:  # every account has its turn, and then they meet others
            queue = rng.permutation(accounts)
        edges, queue = moved_to(day.edges, queue[:active]), queue[active:]
        ids = named(f"past{index}-", np.arange(len(edges)))
        times = pc.add(edges["time"], index * config.spec.length)
        for name, column in (("id", ids), ("time", times)):
            edges = edges.set_column(edges.column_names.index(name), name, column)
        yield replace(day, index=index, edges=edges)
