"""What the parts of a worker share."""

from dataclasses import dataclass

from ...streams.kafka.cluster import Cluster
from ..config.config import Config
from ..operations.metrics import Metrics
from ..scoring.active_models import ActiveModels
from .totals import Totals


@dataclass(frozen=True, slots=True)
class WorkerContext:
    config: Config
    cluster: Cluster
    archive_uri: str
    active_models: ActiveModels
    totals: Totals
    metrics: Metrics
