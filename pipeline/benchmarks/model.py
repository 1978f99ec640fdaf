"""The model benchmark, on the third window of a simulated stream."""

from collections import deque
from copy import deepcopy

import torch

from ...models.bench.measure import Comparison, compare, training_edges_per_s
from ...models.core.snapshot import GraphSnapshot
from ...models.deft.classifier import Classifier
from ...streams.datasets.simulated import Simulation
from ..training.examples import replay_snapshots
from ..training.sources import RecordedTrainingSource
from .workload import Workload


def measure_model(workload: Workload, device: str, edges: int) -> Comparison:
    """Time the network's forward pass over a window of `edges`, beside plain PyG."""
    network = _network(workload).to(torch.device(device))
    return compare(network, _window(workload, edges), 3 * workload.repeats)


def measure_training(workload: Workload) -> float:
    """The edges a second that training gets through, on the workload's device."""
    return training_edges_per_s(_network(workload), _window(workload, 50_000), workload.repeats)


def _network(workload: Workload) -> Classifier:
    network = workload.model.detector.network
    assert network
    return deepcopy(network)


def _window(workload: Workload, edges: int) -> GraphSnapshot:
    recording = Simulation(days=3, edges_per_day=workload.scaled(edges)).record()
    source = RecordedTrainingSource(recording, workload.config.spec)
    config = workload.config
    [(_, snapshot)] = deque(replay_snapshots(source, config, 3), maxlen=1)
    return snapshot
