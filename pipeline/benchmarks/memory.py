"""A worker's peak memory, with many accounts and large windows."""

from dataclasses import dataclass, replace

import pyarrow as pa

from .harness import Harness, Workload

_WINDOWS = 2


@dataclass(frozen=True, slots=True)
class Memory:
    """A worker's peak memory, and the sizes that it was measured at.

    Attributes:
        peak_gb: That which cannot be paged out.
        with_mapped_files_gb: All that was resident: also the cached pages of runs and libraries.
    """

    window_edges: int
    accounts: int
    peak_gb: float
    with_mapped_files_gb: float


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
            peaks = worker.process.peak_unpageable_bytes, worker.process.peak_bytes
            return Memory(edges, accounts, *(each / 1e9 for each in peaks))

    return peak(workload), peak(replace(workload, features="v1"))
