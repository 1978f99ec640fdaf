"""Finds input that no worker has read, and which could bring an erased id back."""

import math
from contextlib import suppress

from ...streams.errors import BrokerError
from ...streams.kafka.cluster import Cluster
from ...streams.kafka.reading import offsets_at
from ..config.config import Config


def notes_on_unread_input(cluster: Cluster, config: Config) -> list[str]:
    """A note for each such topic that Kafka shows. A running worker reads them before it erases."""
    try:
        group, notes = cluster.group(config.stream.name), []
    except BrokerError:  # which `begin` reports
        return []
    for topic in () if group.members else (*config.input_topics, config.topic_names.decided):
        with suppress(BrokerError):  # there is no such topic, or the ACLs hide it
            first, ends = (offsets_at(cluster, [topic], at)[topic] for at in (-math.inf, math.inf))
            read = first | group.offsets.get(topic, {})
            if any(read[partition] < end for partition, end in ends.items()):
                notes.append(
                    f"No worker has read the last records of {topic}, which may hold an id. Start "
                    "a worker, and run `forget` while it runs."
                )
    return notes
