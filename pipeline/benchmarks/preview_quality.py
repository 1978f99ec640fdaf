"""How much ranking quality a preview (an early score, given before its window closes) loses."""

from dataclasses import dataclass, replace

import numpy as np
import pyarrow.compute as pc

from ...models.core.metrics import pr_auc
from ...streams.datasets.recording import Recording
from ...streams.records import columns
from ..config.config import Config
from ..labels.subjects import Subjects
from ..scoring.active_models import ServedModel
from ..scoring.engine import Engine
from ..scoring.model import Model
from ..training.sources import RecordedTrainingSource, ground_truth


@dataclass(frozen=True, slots=True)
class PreviewQuality:
    """The PR-AUC of previews and of final scores, on the same edges."""

    source: str
    edges: int
    preview_pr_auc: float
    final_pr_auc: float


def measure_preview_quality(recording: Recording, config: Config, model: Model) -> PreviewQuality:
    """Score each test edge on arrival, with no later edge or label, and at its window's close."""
    engine = Engine(config, ServedModel(model))
    truth = ground_truth(RecordedTrainingSource(recording, config.spec), config)
    labels = []
    previews = []
    finals = []
    for window in recording.windows(config.spec):
        is_test = window.index >= model.metadata.fitted.stop
        if is_test:
            for n, now in enumerate(columns.array(window.edges, "time").tolist()):
                known = window.labels.filter(pc.field("known_at") <= now)
                so_far = replace(window, edges=window.edges[: n + 1], labels=known)
                previews.append(engine.fork().step(so_far).scores["score"][n].as_py())
        result = engine.step(window)
        if is_test:
            labels.append(truth.targets(Subjects.of(result.scores)))
            finals.append(columns.array(result.scores, "score"))
    return PreviewQuality(
        source=recording.name,
        edges=len(previews),
        preview_pr_auc=pr_auc(np.concatenate(labels), np.hstack(previews)),
        final_pr_auc=pr_auc(np.concatenate(labels), np.hstack(finals)),
    )
