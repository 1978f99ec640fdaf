"""The worker's peak memory, with a large history and large windows."""

from dataclasses import dataclass

import pyarrow as pa

from .harness import Harness

_WINDOWS = 2


@dataclass(frozen=True, slots=True)
class Memory:
    """The peak resident memory of a worker, and the sizes that it was measured at."""

    window_edges: int
    accounts: int
    peak_gb: float


def measure_memory(harness: Harness) -> Memory:
    """Measure a worker's whole life: it reads the accounts' history, then two large windows."""
    workload = harness.workload
    edges = workload.scaled(1_000_000)
    accounts = workload.scaled(5_000_000)
    payments = workload.spread_over(workload.payments(_WINDOWS, edges), accounts)
    topic = harness.publish(pa.concat_tables([workload.account_history(accounts), payments]))
    with harness.worker({"topics": {"edges": topic}}) as worker:
        worker.wait_for_window(_WINDOWS - 1)
        worker.process.wait_for(lambda: (last := worker.archive.last()) and not last.unfinished)
        return Memory(edges, accounts, worker.process.peak_bytes / 1e9)
