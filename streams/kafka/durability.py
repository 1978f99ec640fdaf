"""Finds the settings of a stream's topics under which Kafka may lose what it has acknowledged."""

from collections import defaultdict
from collections.abc import Collection

from confluent_kafka.admin import ConfigResource, ResourceType

from .cluster import Cluster, count_brokers, describe_topics, despite_failover

_CONFIGS = ("cleanup.policy", "min.insync.replicas", "unclean.leader.election.enable")


@despite_failover
def durability_warnings(cluster: Cluster, topics: Collection[str], checkpoints: str) -> list[str]:
    """A sentence or two for each such setting. What the ACLs hide goes unchecked.

    Args:
        topics: The topics that deftstream writes, `checkpoints` among them.
    """
    problems = defaultdict(list)
    with cluster.admin() as admin:
        wanted = cluster.replication.on(count_brokers(admin))
        for name, topic in describe_topics(admin, topics).items():
            if topic.exception():
                continue
            factor = min(len(each.replicas) for each in topic.result().partitions)
            if factor < wanted.factor:
                problems[
                    f"A replication factor of {factor}, in place of {wanted.factor}, on",
                    "Reassign the partitions, or set kafka.replication_factor to accept it.",
                ].append(name)
            (configs,) = admin.describe_configs([ConfigResource(ResourceType.TOPIC, name)]).values()
            found = {} if configs.exception() else configs.result()
            policy, in_sync, unclean = (key in found and found[key].value for key in _CONFIGS)
            if name == checkpoints and policy and policy != "compact":
                problems[
                    f"cleanup.policy is {policy}, so an idle stream loses its checkpoint, on",
                    "Set it to compact.",
                ].append(name)
            if in_sync and int(in_sync) < wanted.min_insync <= factor:
                problems[
                    f"min.insync.replicas is {in_sync}, in place of {wanted.min_insync}, on",
                    "Raise it, or set kafka.min_insync_replicas to accept it.",
                ].append(name)
            if unclean == "true" and factor > 1:
                problems["unclean.leader.election.enable is true on", "Turn it off."].append(name)
    return [f"{what} {', '.join(sorted(at))}. {remedy}" for (what, remedy), at in problems.items()]
