"""The model's speed on a simulated stream, and the ranking quality that its previews lose."""

from collections import deque
from copy import deepcopy
from dataclasses import dataclass

import pyarrow as pa
import pyarrow.compute as pc
import torch

from ...models.bench import Comparison, compare, training_edges_per_s
from ...models.core import GraphSnapshot, pr_auc
from ...models.deft import Classifier
from ...streams.datasets import Recording, Simulation
from ...streams.records import columns
from ..config import Config
from ..engine import Model
from ..labels import Subjects
from ..lifecycle.evaluation import score
from ..lifecycle.training import RecordedTrainingSource, ground_truth, replay_snapshots
from .harness import Workload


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


@dataclass(frozen=True, slots=True)
class PreviewQuality:
    """The PR-AUC of previews and of final scores, on the same edges."""

    source: str
    edges: int
    preview_pr_auc: float
    final_pr_auc: float


def measure_preview_quality(recording: Recording, config: Config, model: Model) -> PreviewQuality:
    """Score each test edge as a preview does, by the arrival model, and at its window's close."""
    truth = ground_truth(RecordedTrainingSource(recording, config.spec), config)

    def measure(scorer: Model) -> tuple[int, float]:
        scores = pa.concat_tables(each.scores for each in score(recording, config, scorer))
        scores = scores.filter(pc.field("window") >= model.metadata.fitted.stop)
        labels = truth.targets(Subjects.of(scores))
        return len(scores), pr_auc(labels, columns.array(scores, "score"))

    (edges, early), (_, final) = map(measure, (model.require_arrival(), model))
    return PreviewQuality(recording.name, edges, early, final)
