"""Settings of the interpreter that make a worker faster."""

import gc
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager

import torch


@contextmanager
def tuned_interpreter() -> Iterator[None]:
    """Tune garbage collection and threading for a process that only runs a worker."""
    thresholds = gc.get_threshold()
    interval_s = sys.getswitchinterval()
    threads = torch.get_num_threads()
    # A fetch can make objects by the 100,000, none in a cycle. By default the garbage collector
    # would look through them many times, and now and then through all of torch and MLflow.
    gc.freeze()
    gc.set_threshold(500_000)
    # Scoring gives up the GIL for each of its many kernels. While another thread is busy with
    # Kafka's records, it would wait 5 ms each time to get it back.
    sys.setswitchinterval(0.0002)
    # Fetching and committing go on beside scoring, and need a core between them. Of only two
    # cores they leave enough of the second idle for scoring to use it too.
    torch.set_num_threads(min(threads, max(_cores() - 1, 2)))
    try:
        yield
    finally:
        torch.set_num_threads(threads)
        sys.setswitchinterval(interval_s)
        gc.set_threshold(*thresholds)
        gc.unfreeze()


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1
