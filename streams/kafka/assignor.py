"""Gives a whole graph to one worker. DEFT needs all of a window, so the others stand by."""

import time
from collections.abc import Iterable, Mapping

from aiokafka.cluster import ClusterMetadata
from aiokafka.coordinator.assignors.abstract import AbstractPartitionAssignor
from aiokafka.coordinator.protocol import ConsumerProtocolMemberAssignment as Assignment
from aiokafka.coordinator.protocol import ConsumerProtocolMemberMetadata as Subscription

_STARTED = time.time_ns().to_bytes(8, "big")


class SoleOwnerAssignor(AbstractPartitionAssignor):
    """The member that started first gets every partition, so a newcomer takes nothing away."""

    name = "deftstream-sole-owner"  # pyright: ignore[reportAssignmentType, reportIncompatibleMethodOverride]

    @classmethod
    def assign(
        cls, cluster: ClusterMetadata, members: Mapping[str, Subscription]
    ) -> dict[str, Assignment]:
        owner = min(members, key=lambda member: (members[member].user_data, member))
        everything = [
            (topic, sorted(cluster.partitions_for_topic(topic) or ()))
            for topic in sorted(members[owner].subscription)
        ]
        return {
            member: Assignment(0, everything if member == owner else [], b"") for member in members
        }

    @classmethod
    def metadata(cls, topics: Iterable[str]) -> Subscription:
        return Subscription(0, list(topics), _STARTED)

    @classmethod
    def on_assignment(cls, assignment: Assignment) -> None:
        pass
