"""The worker's peak memory, with a large history and large windows."""

from dataclasses import dataclass

import pyarrow as pa

from .harness import Harness

_WINDOWS = 2


@dataclass(frozen=True, slots=True)
class Memory:
    window_edges: int
    accounts: int
    peak_gb: float


def measure_memory(arena: Harness) -> Memory:
    """Over the worker's whole life, in which it first learns of the accounts from its topic."""
    workload = arena.workload
    edges, accounts = workload.sized(1_000_000), workload.sized(5_000_000)
    payments = workload.among(workload.payments(_WINDOWS, edges), accounts)
    topic = arena.load(pa.concat_tables([workload.crowd(accounts), payments]))
    with arena.worker({"topics": {"edges": topic}}) as worker:
        worker.wait_for_window(_WINDOWS - 1)
        worker.contender.wait_for(lambda: (last := worker.archive.last()) and not last.unfinished)
        return Memory(edges, accounts, worker.contender.peak_bytes / 1e9)
