"""The worker's peak memory, with a large history and large windows."""

from dataclasses import dataclass, replace

import pyarrow as pa

from .harness import Harness
from .workload import Workload

_WINDOWS = 2


@dataclass(frozen=True, slots=True)
class Memory:
    """The peak resident memory of a worker, and the sizes that it was measured at."""

    window_edges: int
    accounts: int
    peak_gb: float


def measure_memory(harness: Harness) -> tuple[Memory, Memory]:
    """Measure a worker's whole life: it reads the accounts' history, then two large windows.

    Returns:
        The figure with the default feature set, and that with set 1.
    """
    workload = harness.workload
    edges = workload.scaled(1_000_000)
    accounts = workload.scaled(5_000_000)
    stream = workload.stream(_WINDOWS, edges)
    parts = [workload.account_history(accounts), workload.spread_over(stream.edges, accounts)]
    topics = harness.publish(replace(stream, edges=pa.concat_tables(parts)))

    def peak(of: Workload) -> Memory:
        with harness.worker({"topics": topics}, of) as worker:
            worker.wait_for_window(_WINDOWS - 1)
            worker.process.wait_for(lambda: (last := worker.archive.last()) and not last.unfinished)
            return Memory(edges, accounts, worker.process.peak_bytes / 1e9)

    return peak(workload), peak(replace(workload, features="v1"))
