"""Finds the Kafka that a home uses: the configured cluster, or else the home's local broker."""

from typing import TYPE_CHECKING

from ...streams.errors import BrokerError
from ...streams.local_kafka import LocalBroker
from ..config import Config, Home

if TYPE_CHECKING:
    from ...streams.kafka import Cluster


def local_broker(home: Home) -> LocalBroker:
    """The development broker that `deftstream up` starts. It may not be running."""
    return LocalBroker(home.folder / "kafka")


def cluster_for(home: Home, config: Config) -> "Cluster":
    """The cluster at `kafka.bootstrap` or, if that is empty, the running local broker."""
    from ...streams.kafka import Cluster  # Kafka's clients are slow to import

    if bootstrap := config.kafka.bootstrap or local_broker(home).bootstrap:
        return Cluster(bootstrap, config.kafka, config.kafka.replication)
    raise BrokerError(
        f"No broker is running for {home.folder}. Run `deftstream up`, or set kafka.bootstrap."
    )
