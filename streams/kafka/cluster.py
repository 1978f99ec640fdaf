"""Connections to a Kafka cluster, and the administration and durability of its topics."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import astuple, dataclass, field
from itertools import combinations
from typing import Any, NamedTuple
from urllib.parse import urlsplit
from uuid import UUID

import tenacity
from confluent_kafka import (
    Consumer,
    ConsumerGroupTopicPartitions,
    KafkaError,
    KafkaException,
    Producer,
    TopicCollection,
)
from confluent_kafka.admin import AdminClient, ConfigResource, NewPartitions, NewTopic, ResourceType

from ..errors import BrokerError, Interrupted
from ..records import Replication, Topics
from ..waiting import wait_until
from .security import Security

MAX_REQUEST_BYTES = 1_000_000  # Azure's Event Hubs takes no more than 1 MB in one request

_CONNECT_TIMEOUT_MS, _REQUEST_TIMEOUT_MS = 10_000, 30_000
_FAILOVER_S = 45  # a frozen broker is given up on only once a request has timed out
# Small segments, since only closed ones are compacted. Confluent Cloud allows no less than this.
_COMPACTED = {"cleanup.policy": "compact", "segment.bytes": str(50 << 20)}
_REFUSED_CONFIG = KafkaError.INVALID_CONFIG, KafkaError.INVALID_REQUEST, KafkaError.POLICY_VIOLATION
_ACLS = "docs/guides/kafka.md lists the ACLs that each process needs."


class NotAuthorized(BrokerError):
    """The ACLs forbid a request."""


class _RequestFailed(Interrupted):
    """The cluster was reached, and a request failed in a way that may pass."""


# Repeats a harmless call while the cluster elects a leader or loads a coordinator. A cluster that
# cannot be reached at all is reported at once.
despite_failover = tenacity.retry(
    retry=tenacity.retry_if_exception_type(_RequestFailed),
    wait=tenacity.wait_fixed(0.2),
    stop=tenacity.stop_after_delay(_FAILOVER_S),
    reraise=True,
)


class TopicPartition(NamedTuple):
    """A partition of a topic."""

    topic: str
    partition: int


class ConsumerGroup(NamedTuple):
    """A consumer group's number of members, and its committed offsets by topic and partition."""

    members: int
    offsets: dict[str, dict[int, int]]


@dataclass(frozen=True, slots=True)
class Cluster:
    """A Kafka cluster's address and credentials. Each method opens a connection of its own.

    Attributes:
        bootstrap: The brokers, as `host:port` with commas between.
        security: TLS and SASL settings.
        replication: For the topics that are created.
    """

    bootstrap: str
    security: Security = field(default_factory=Security)
    replication: Replication = field(default_factory=Replication)

    @property
    def servers(self) -> list[str]:
        return [server.strip() for server in self.bootstrap.split(",")]

    @property
    def options(self) -> dict[str, Any]:
        """The connection options of aiokafka."""
        options = {"bootstrap_servers": self.servers, "client_id": "deftstream"}
        return options | self.security.aiokafka_options()

    @contextmanager
    def admin(self) -> Iterator[Any]:
        """An administrative client that has reached a broker, and whose errors are translated."""
        options = {"allow.auto.create.topics": False, "socket.timeout.ms": _REQUEST_TIMEOUT_MS}
        admin = self._client(AdminClient, options)
        try:
            admin.describe_cluster(request_timeout=_CONNECT_TIMEOUT_MS / 1_000).result()
        except KafkaException as error:
            first = urlsplit(f"//{self.servers[0]}")
            if cause := self.security.diagnose(first.hostname or "", first.port or 9092):
                raise Interrupted(f"Kafka at {self.bootstrap} cannot be used: {cause}") from error
            raise Interrupted(
                f"No Kafka broker answers at {self.bootstrap}. Check kafka.bootstrap, or leave it "
                "empty and run `deftstream up` for a local broker."
            ) from error
        with self.translating_errors():
            yield admin

    def producer(self, options: dict[str, Any], topic: str | None = None) -> Any:
        """An idempotent producer, which partitions by key as Java's does.

        It looks up any `topic` at once, or its first record might wait a second for a timer.
        """
        defaults = {
            "enable.idempotence": True,
            "partitioner": "murmur2_random",
            "batch.size": MAX_REQUEST_BYTES,  # a request holds one batch
        }
        producer = self._client(Producer, defaults | options)
        if topic:
            with self.translating_errors():
                producer.list_topics(topic, _CONNECT_TIMEOUT_MS / 1_000)
        return producer

    def consumer(self, group: str | None = None) -> Any:
        """A consumer that sees committed transactions only, and commits nothing by itself."""
        options = {
            "group.id": group or "deftstream.unused",  # it must have one, though it never joins
            "enable.auto.commit": False,
            "isolation.level": "read_committed",
            "auto.offset.reset": "earliest",
            "enable.partition.eof": True,  # whose offset is past any markers of transactions
            "fetch.wait.max.ms": 100,
            "fetch.queue.backoff.ms": 50,
        }
        return self._client(Consumer, options)

    def send(
        self, topic: str, value: bytes | None, key: bytes | None = None, partition: int = -1
    ) -> None:
        """Send one record, and wait until the broker has it."""
        self.send_all(topic, [(key, value)], partition)

    def send_all(
        self, topic: str, records: Iterable[tuple[bytes | None, bytes | None]], partition: int = -1
    ) -> list[tuple[int, int]]:
        """Send records, each a key and a value, and return their partitions and offsets.

        With the partition −1, each key chooses one. Records of one key keep their order.
        """
        self.partitions(topic)  # whose errors tell the cause, as a record's time-out would not
        producer, sent = self.producer({"message.timeout.ms": _REQUEST_TIMEOUT_MS}, topic), {}
        with self.translating_errors():
            for n, (key, value) in enumerate(records):
                producer.produce(
                    topic, value, key, partition, lambda _, record, n=n: sent.update({n: record})
                )
            producer.flush()
            for error in filter(None, (each.error() for each in sent.values())):
                raise KafkaException(error)
        return [(sent[n].partition(), sent[n].offset()) for n in sorted(sent)]

    def partitions(self, *topics: str) -> list[TopicPartition]:
        """The partitions of some topics. A missing topic raises `BrokerError`."""
        counts = self.count_partitions(*topics)
        if missing := [topic for topic in topics if topic not in counts]:
            raise BrokerError(
                f"Kafka at {self.bootstrap} has no topic {missing[0]}. Check the name. The "
                "stream's own are created by `deftstream up`, `replay` and `worker`."
            )
        return [TopicPartition(topic, n) for topic in topics for n in range(counts[topic])]

    @despite_failover
    def count_partitions(self, *topics: str) -> dict[str, int]:
        """The number of partitions of each topic that exists."""
        with self.admin() as admin:
            return {name: len(each.partitions) for name, each in _existing(admin, topics).items()}

    @despite_failover
    def group(self, name: str) -> ConsumerGroup:
        """Describe a consumer group."""
        with self.admin() as admin:
            members = admin.describe_consumer_groups([name])[name].result().members
            committed = admin.list_consumer_group_offsets([ConsumerGroupTopicPartitions(name)])
            offsets: dict[str, dict[int, int]] = {}
            for each in committed[name].result().topic_partitions:
                offsets.setdefault(each.topic, {})[each.partition] = each.offset
        return ConsumerGroup(len(members), offsets)

    @despite_failover
    def topic_ids(self, *topics: str) -> dict[str, str]:
        """Each topic's id, which differs if the topic is made anew or is in another cluster."""
        with self.admin() as admin:
            ids = {name: _uuid(each.topic_id) for name, each in _existing(admin, topics).items()}
        return dict.fromkeys(topics, "") | ids

    @despite_failover
    def create_topics(self, topics: Topics, partitions: int, spare: Collection[str] = ()) -> None:
        """Create the missing topics, except those in `spare`, such as the user's own.

        A topic that the ACLs hide is left alone, since each process may know only its own.
        """
        single = topics.windows, topics.retrain, topics.checkpoints, topics.decided
        with self.admin() as admin:
            described = describe_topics(admin, [t for t in astuple(topics) if t not in spare])
            missing = {
                topic: 1 if topic in single else partitions
                for topic, description in described.items()
                if _is_unknown(description)
            }
            if not missing:
                return
            copies = self.replication.on(count_brokers(admin))
            durable = {"min.insync.replicas": str(copies.min_insync)}
            optional = ["segment.bytes", *([] if self.replication.min_insync else durable)]
            configs = {
                t: durable | (_COMPACTED if t == topics.checkpoints else {}) for t in missing
            }
            for topic, error in _create(admin, missing, copies.factor, configs, optional).items():
                raise BrokerError(
                    f"Kafka at {self.bootstrap} refused to create {topic}: {error.str()} "
                    "Ask its administrator to create it."
                )
            _await_leaders(admin, missing)

    def widen(self, topic: str, partitions: int) -> None:
        """Add partitions to a topic until it has at least `partitions`."""
        if self.count_partitions(topic).get(topic, partitions) < partitions:
            with self.admin() as admin:
                widened = admin.create_partitions([NewPartitions(topic, partitions)])[topic]
                # This error means that another worker was quicker.
                if _code(widened) != KafkaError.INVALID_PARTITIONS:
                    widened.result()
                _await_leaders(admin, {topic: partitions})

    @contextmanager
    def translating_errors(self) -> Iterator[None]:
        """Raise librdkafka's errors as `BrokerError`, or as `Interrupted` if they may pass."""
        try:
            yield
        except KafkaException as error:
            name, cause = error.args[0].name(), error.args[0].str().rstrip(".")
            message = f"A request to Kafka at {self.bootstrap} failed: {cause} ({name})."
            if name.endswith("AUTHORIZATION_FAILED"):
                raise NotAuthorized(f"{message} {_ACLS}") from error
            raise (BrokerError if is_lasting(error.args[0]) else _RequestFailed)(message) from error

    def _client(self, kind: Any, options: dict[str, Any]) -> Any:
        """A client on librdkafka. The library's log is off, since callers report what fails."""
        common = {
            "bootstrap.servers": self.bootstrap,
            "client.id": "deftstream",
            "log_level": 0,
            "reconnect.backoff.ms": 20,  # which also delays the first connection to a leader
        }
        with self.translating_errors():
            client = kind(common | self.security.librdkafka_options() | options)
            client.poll(0)  # which is when the library asks for an OAuth token
        return client


def is_lasting(error: KafkaError) -> bool:
    """Whether no retry will mend an error. librdkafka itself tells that only of transactions."""
    return bool(re.search("AUTHORIZATION|INVALID|POLICY|UNSUPPORTED|TOO_LARGE", error.name()))


def remedy_for(error: BaseException) -> str:
    """What to do about an error of aiokafka's, if its kind tells."""
    return _ACLS if "AuthorizationFailed" in type(error).__name__ else ""


def too_large(topic: str, size: int) -> str:
    """The cause and the remedy, for a single record that a topic refuses for its size."""
    return f"{topic} takes no record of {size:,} bytes. Raise its max.message.bytes"


def count_brokers(admin: Any) -> int:
    return len(admin.describe_cluster().result().nodes)


def describe_topics(admin: Any, topics: Collection[str]) -> dict[str, Any]:
    """A future of each topic's description, which fails for one that is missing or hidden."""
    return admin.describe_topics(TopicCollection(list(dict.fromkeys(topics)))) if topics else {}


def _code(future: Any) -> int:
    """Wait for an administrative request, and return its error's code, or 0."""
    return error.args[0].code() if (error := future.exception()) else 0


def _is_unknown(topic: Any) -> bool:
    code = _code(topic)
    if code not in (KafkaError.UNKNOWN_TOPIC_OR_PART, KafkaError.TOPIC_AUTHORIZATION_FAILED):
        topic.result()
    return code == KafkaError.UNKNOWN_TOPIC_OR_PART


def _existing(admin: Any, topics: Collection[str]) -> dict[str, Any]:
    """The descriptions of the topics that exist. One that the ACLs hide is an error."""
    described = describe_topics(admin, topics)
    for topic, each in described.items():
        if (code := _code(each)) == KafkaError.TOPIC_AUTHORIZATION_FAILED:
            raise KafkaException(KafkaError(code, f"{topic} may not be described"))
    return {topic: each.result() for topic, each in described.items() if not _is_unknown(each)}


def _uuid(id: Any) -> str:
    """A topic's id in the standard form, which commits store. Old brokers give none."""
    bits = id.get_most_significant_bits() << 64 | id.get_least_significant_bits() % 2**64
    return str(UUID(int=bits % 2**128)) if bits else ""


def _create(
    admin: Any,
    partitions: dict[str, int],
    factor: int,
    configs: dict[str, dict[str, str]],
    optional: list[str],
) -> dict[str, KafkaError]:
    """Create topics, and return the errors of those that the broker refuses.

    A managed service such as MSK Serverless refuses the configs that it fixes itself. So the
    `optional` ones are left out where they have to be, and as few of them as can be.
    """
    refused = {}
    for left_out in (each for n in range(len(optional) + 1) for each in combinations(optional, n)):
        asked = []
        for topic in refused or partitions:
            config = {key: value for key, value in configs[topic].items() if key not in left_out}
            asked.append(NewTopic(topic, partitions[topic], factor, config=config))
        refused = {}
        for topic, created in admin.create_topics(asked).items():
            if (code := _code(created)) < 0:  # librdkafka's own: the broker has not answered
                created.result()
            if code not in (0, KafkaError.TOPIC_ALREADY_EXISTS):  # another process was quicker
                refused[topic] = created.exception().args[0]
        if not any(error.code() in _REFUSED_CONFIG for error in refused.values()):
            break
    return refused


def _await_leaders(admin: Any, partitions: dict[str, int]) -> None:
    """Wait for new partitions, since the broker answers before its metadata shows them."""

    def are_led() -> bool:
        led = {
            topic: sum(bool(each.leader) for each in description.partitions)
            for topic, description in _existing(admin, partitions).items()
        }
        return all(led.get(topic, 0) >= count for topic, count in partitions.items())

    if not wait_until(are_led, 0.05, _CONNECT_TIMEOUT_MS / 1_000):
        raise Interrupted(f"The new partitions of {', '.join(partitions)} have not appeared.")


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
