"""Assigns graphs to workers. DEFT needs all of a window, so each graph has one owner."""

import time
from collections.abc import Iterable, Mapping

from aiokafka.cluster import ClusterMetadata
from aiokafka.coordinator.protocol import ConsumerProtocolMemberAssignment as Assignment
from aiokafka.coordinator.protocol import ConsumerProtocolMemberMetadata as Subscription


class GraphAssignor:
    """A partition assignor that deals out the partitions of the topic `sharded`.

    Without such a topic, one member gets everything. Each owner of a graph is also assigned all
    partitions of the other topics, which the broker allows. Older members come first, so a standby
    takes nothing from a running worker.
    """

    def __init__(self, sharded: str | None = None) -> None:
        self._sharded, self._started = sharded, time.time_ns().to_bytes(8, "big")
        # Members that disagree on this have no protocol in common, and the broker says so.
        self.name = "deftstream-by-partition" if sharded else "deftstream-one-graph"

    def assign(
        self, cluster: ClusterMetadata, members: Mapping[str, Subscription]
    ) -> dict[str, Assignment]:
        by_age = sorted(members, key=lambda member: (members[member].user_data, member))
        everything = {
            topic: sorted(cluster.partitions_for_topic(topic) or ())
            for topic in sorted(members[by_age[0]].subscription)
        }
        shares = {by_age[0]: everything}
        if self._sharded:
            shares = {
                member: everything | {self._sharded: shards}
                for n, member in enumerate(by_age)
                if (shards := everything[self._sharded][n :: len(by_age)])
            }
        return {each: Assignment(0, list(shares.get(each, {}).items()), b"") for each in members}

    def metadata(self, topics: Iterable[str]) -> Subscription:
        return Subscription(0, list(topics), self._started)

    def on_assignment(self, assignment: Assignment) -> None:
        pass
