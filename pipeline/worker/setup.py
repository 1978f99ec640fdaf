"""What the parts of a worker share."""

from dataclasses import dataclass

from ...streams.kafka.cluster import Cluster
from ..config.config import Config
from ..operations.metrics import Metrics
from ..serving import Lineup
from .totals import Totals


@dataclass(frozen=True, slots=True)
class Setup:
    config: Config
    cluster: Cluster
    archive_uri: str
    lineup: Lineup
    totals: Totals
    metrics: Metrics
