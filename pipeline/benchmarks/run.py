"""Runs the chosen benchmarks, one at a time, and works out their ratios."""

import logging
import os
import platform
from collections.abc import Collection
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import cache
from importlib.metadata import version
from pathlib import Path

import psutil

from ...models.bench import Comparison
from ...models.core import choose_device
from ...streams.datasets import open_source
from ...streams.errors import DeftstreamError, UnavailableError
from ...streams.kafka import Cluster
from ...streams.local_kafka import LocalBroker
from ..config import merge, to_config
from .age import Age, measure_age
from .harness import Harness, Workload, fit
from .interfaces import Interfaces, measure_interfaces
from .large_history import LargeHistory, measure_large_history
from .latency import Latency, measure_commit_latency, measure_previews
from .memory import Memory, measure_memory
from .model import PreviewQuality, measure_model, measure_preview_quality, measure_training
from .parts import Part
from .serving import Serving, measure_serving
from .stages import StageCosts, measure_stages
from .throughput import Throughput, measure_throughput

log = logging.getLogger(__name__)

_RATIOS = (
    *("faust", "quix", "quix_features_v1", "avro"),
    *("model_cpu", "model_gpu", "mlflow_serve", "feast"),
)
_SIZES = ("larger_windows", "more_accounts", "most_accounts")


@dataclass(slots=True)
class BenchResults:
    """The figures of a run, as `bench --json` prints them. What was not measured is None.

    Attributes:
        ratios: For a baseline, how many times faster deftstream is. For a size, an edge's cost
            over its cost at the usual size. For "avro", the worker's rate over its rate on JSON.
        notes: Why a part that was asked for was not measured.
        failed: Whether a part failed, rather than lacked something that it needs.
    """

    machine: dict[str, str | int | float]
    scale: float
    ratios: dict[str, float | None] = field(default_factory=lambda: dict.fromkeys(_RATIOS + _SIZES))
    throughput: dict[str, Throughput] | None = None
    model_cpu: Comparison | None = None
    model_gpu: Comparison | None = None
    training_edges_per_s: float | None = None
    stages: dict[str, StageCosts] | None = None
    memory: Memory | None = None
    memory_features_v1: Memory | None = None
    large_history: LargeHistory | None = None
    age: list[Age] | None = None
    interfaces: list[Interfaces] | None = None
    latency: Latency | None = None
    serve: Serving | None = None
    previews: Latency | None = None
    preview_quality: PreviewQuality | None = None
    notes: list[str] = field(default_factory=list)
    failed: bool = False


def run_bench(workload: Workload, parts: Collection[Part], folder: Path) -> BenchResults:
    """Run some benchmarks. All files go under `folder`, and no process is left running."""
    results = BenchResults(_machine(workload), workload.scale)
    with ExitStack() as stack:

        @cache
        def harness() -> Harness:
            broker = LocalBroker(folder / "kafka")
            stack.callback(broker.stop)
            return Harness(workload, Cluster(broker.start()), folder)

        for part in parts:
            log.info("Measuring: %s", part)
            try:
                match part:
                    case "model":
                        _model(workload, results)
                    case "stages":
                        _stages(workload, folder, results)
                    case "throughput":
                        _throughput(harness(), results)
                    case "latency":
                        results.latency = measure_commit_latency(harness())
                    case "serve":
                        _serving(harness(), results)
                    case "memory":
                        results.memory, results.memory_features_v1 = measure_memory(harness())
                    case "large-history":
                        results.large_history = measure_large_history(harness())
                    case "age":
                        results.age = measure_age(harness())
                    case "interfaces":
                        results.interfaces = measure_interfaces(harness())
                    case "previews":
                        results.previews = measure_previews(harness())
                    case "preview-quality":
                        results.preview_quality = _preview_quality(workload)
            except DeftstreamError as error:
                results.failed |= not isinstance(error, UnavailableError)
                results.notes.append(f"Not measured: {part}. {error}")
    return results


def _model(workload: Workload, results: BenchResults) -> None:
    results.model_cpu = measure_model(workload, "cpu", 100_000)
    results.ratios["model_cpu"] = results.model_cpu.ours.ratio
    if (device := choose_device(workload.device)).type == "cuda":
        results.model_gpu = measure_model(workload, str(device), 1_000_000)
        results.ratios["model_gpu"] = results.model_gpu.ours.ratio
    else:
        results.notes.append("Not measured: the model on a GPU. No CUDA device is in use.")
    results.training_edges_per_s = measure_training(workload)


def _stages(workload: Workload, folder: Path, results: BenchResults) -> None:
    results.stages = costs = measure_stages(workload, folder)
    results.ratios |= {name: costs[name].total_us / costs["usual"].total_us for name in _SIZES}


def _throughput(harness: Harness, results: BenchResults) -> None:
    results.throughput = rates = measure_throughput(harness)
    results.ratios["avro"] = rates["avro"].edges_per_s / rates["deftstream"].edges_per_s
    for peer in rates.keys() & {"faust", "quix"}:
        results.ratios[peer] = rates["deftstream"].edges_per_s / rates[peer].edges_per_s
    if quix := rates.get("quix"):
        results.ratios["quix_features_v1"] = rates["features_v1"].edges_per_s / quix.edges_per_s
    else:
        results.notes.append("Not measured: Quix Streams. Install deftstream's extra `bench`.")


def _serving(harness: Harness, results: BenchResults) -> None:
    results.serve = served = measure_serving(harness)
    results.ratios["mlflow_serve"] = served.mlflow.p50_ms / served.quiet.p50_ms
    if not served.feast:
        results.notes.append("Not measured: Feast. Put `feast` and `redis-server` on the PATH.")
    elif served.feast.quick_per_s:
        results.ratios["feast"] = served.quick_per_s / served.feast.quick_per_s


def _preview_quality(workload: Workload) -> PreviewQuality:
    recording = open_source("bitcoin-otc")
    settings = merge(recording.preset, {"runtime": {"device": workload.device}})
    config = to_config(settings, place="The benchmark")
    return measure_preview_quality(recording, config, fit(recording, config))


def _machine(workload: Workload) -> dict[str, str | int | float]:
    return {
        "system": platform.platform(),
        "cores": os.cpu_count() or 1,
        "memory_gb": round(psutil.virtual_memory().total / 1e9, 1),
        "device": str(choose_device(workload.device)),
        "python": platform.python_version(),
        **{name: version(name) for name in ("deftstream", "torch", "torch-geometric", "numba")},
    }
