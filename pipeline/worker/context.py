"""The settings and services that the parts of a worker share."""

from dataclasses import dataclass

from ...streams.kafka.cluster import Cluster
from ...streams.serde.registry.outputs import AvroOutputs
from ..config.config import Config
from ..operations.metrics import Metrics
from ..scoring.active_models import ActiveModels
from .heartbeats import Heartbeats
from .totals import Totals


@dataclass(frozen=True, slots=True)
class WorkerContext:
    """What all the shards of one worker process share.

    Attributes:
        active_models: The models that every shard should serve. Another thread keeps them current.
        totals: What the worker has committed, for its log and the command's output.
        has_case_topic: Whether the topic `cases` exists. If not, cases are only archived.
        has_decided_topic: Whether the topic `decided` exists, and so is read.
        from_backup: Whether an archive that is behind its checkpoint is to be filled again.
    """

    config: Config
    cluster: Cluster
    archive_uri: str
    active_models: ActiveModels
    totals: Totals
    metrics: Metrics
    avro_outputs: AvroOutputs
    heartbeats: Heartbeats
    has_case_topic: bool = True
    has_decided_topic: bool = True
    from_backup: bool = False

    @property
    def input_topics(self) -> list[str]:
        """All the topics that the worker reads."""
        decided = [self.config.topic_names.decided] if self.has_decided_topic else []
        return [*self.config.input_topics, *decided]
