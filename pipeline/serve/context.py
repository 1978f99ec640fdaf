"""The settings and services that the parts of a server share."""

from dataclasses import dataclass

from ...streams.errors import BrokerError, Interrupted
from ...streams.kafka.cluster import Cluster
from ..config.config import Config
from ..config.home import Home
from ..runtime.brokers import cluster_for
from .journal import Journal
from .metrics import ServeMetrics


@dataclass(frozen=True, slots=True)
class ServeContext:
    """What all the threads of one `serve` process share."""

    home: Home
    config: Config
    journal: Journal
    metrics: ServeMetrics

    @property
    def archive_uri(self) -> str:
        return self.home.archive_uri(self.config)

    @property
    def header(self) -> tuple[str, bytes]:
        """The header of this server's records in Kafka, by which it knows not to read them."""
        return "deftstream-server", self.journal.name.encode()

    def followed_topics(self, cluster: Cluster) -> list[str]:
        """The topics that a server reads. It goes without `decided` if the ACLs hide that."""
        names = self.config.topic_names
        topics = [topic for topic, kind in self.config.input_topics.items() if kind != "nodes"]
        try:
            topics += cluster.count_partitions(names.decided)
        except Interrupted:
            raise
        except BrokerError:
            pass  # its sender says so
        return [*topics, names.decisions]

    def connect(self, *topics: str) -> Cluster:
        """The cluster, with the server's topics and any other `topics` of the stream made.

        A local broker may have moved since the last call.
        """
        config, cluster = self.config, cluster_for(self.home, self.config)
        spare = set(config.spared_topics) - {config.topic_names.decisions, *topics}
        cluster.create_topics(config.topic_names, config.kafka.partitions, spare)
        return cluster
