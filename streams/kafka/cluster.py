"""Connections to a Kafka cluster, and the administration of its topics."""

import time
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import astuple, dataclass, field
from functools import wraps
from itertools import combinations
from typing import Any, NamedTuple, ParamSpec, TypeVar
from urllib.parse import urlsplit

from kafka import KafkaAdminClient, KafkaConsumer, KafkaProducer
from kafka.consumer.fetcher import Fetcher
from kafka.errors import (
    InvalidConfigurationError,
    InvalidPartitionsError,
    InvalidRequestError,
    KafkaError,
    PolicyViolationError,
    TopicAlreadyExistsError,
    UnknownTopicOrPartitionError,
    for_code,
)
from kafka.structs import TopicPartition

from ..errors import BrokerError, Interrupted
from ..records.topics import Replication, Topics
from .security import Security

_P = ParamSpec("_P")
_T = TypeVar("_T")

MAX_REQUEST_BYTES = 1_000_000  # Azure's Event Hubs takes no more than 1 MB in one request

_CONNECT_TIMEOUT_MS = 10_000
_FAILOVER_S = 45  # a frozen broker is given up on only after the client's timeout of 30 s
# Small segments, since only closed ones are compacted. Confluent Cloud allows no less than this.
_COMPACTED = {"cleanup.policy": "compact", "segment.bytes": str(50 << 20)}
_REFUSED_CONFIG = {
    each.errno for each in (InvalidConfigurationError, InvalidRequestError, PolicyViolationError)
}
_ACLS = "docs/guides/kafka.md lists the ACLs that each process needs."


def _contains_abort_marker(_: object, batch: Any) -> bool:
    """kafka-python's own raises on a control batch that the log cleaner has emptied."""
    return batch.is_control_batch and any(record.abort for record in batch)


_fetched_records: Any = Fetcher.PartitionRecords
_fetched_records._contains_abort_marker = _contains_abort_marker


class _RequestFailed(Interrupted):
    """The cluster was reached, and a request failed in a way that may pass."""


def despite_failover(function: Callable[_P, _T]) -> Callable[_P, _T]:
    """Repeat a harmless call while the cluster elects a leader or loads a coordinator.

    A cluster that cannot be reached at all is reported at once.
    """

    @wraps(function)
    def repeating(*args: _P.args, **kwargs: _P.kwargs) -> _T:
        deadline_s = time.monotonic() + _FAILOVER_S
        while time.monotonic() < deadline_s:
            with suppress(_RequestFailed):
                return function(*args, **kwargs)
            time.sleep(0.2)
        return function(*args, **kwargs)

    return repeating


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
        return self._options(asynchronous=True)

    @contextmanager
    def admin(self) -> Iterator[Any]:
        """An administrative client, whose errors are translated."""
        with self.translating_errors(), closing(self._connect(KafkaAdminClient)) as admin:
            yield admin

    def producer(self, **options: Any) -> KafkaProducer:
        defaults = {"acks": "all", "enable_idempotence": True, "linger_ms": 5}
        defaults["max_request_size"] = MAX_REQUEST_BYTES
        return self._connect(KafkaProducer, **defaults | options)

    def send(
        self,
        topic: str,
        value: bytes | None,
        key: bytes | None = None,
        partition: int | None = None,
    ) -> tuple[int, int]:
        """Send one record, wait until the broker has it, and return its partition and offset."""
        with self.translating_errors(), closing(self.producer()) as producer:
            sent = producer.send(topic, value, key, partition=partition).get(timeout=30)
        return sent.partition, sent.offset

    def send_all(self, topic: str, records: Iterable[tuple[bytes, bytes]]) -> list[tuple[int, int]]:
        """`send` for several records, each a key and a value. Those of one key keep their order."""
        with self.translating_errors(), closing(self.producer()) as producer:
            sending = [producer.send(topic, value, key) for key, value in records]
            sent = [each.get(timeout=30) for each in sending]
        return [(each.partition, each.offset) for each in sent]

    def consumer(self, **options: Any) -> KafkaConsumer:
        """A consumer that sees committed transactions only, and commits nothing by itself."""
        return self._connect(
            KafkaConsumer,
            isolation_level="read_committed",
            enable_auto_commit=False,
            allow_auto_create_topics=False,
            fetch_max_wait_ms=100,
            max_poll_records=10_000,
            **options,
        )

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
            return _count_partitions(admin, topics)

    @despite_failover
    def group(self, name: str) -> ConsumerGroup:
        """Describe a consumer group."""
        with self.admin() as admin:
            return _describe_group(admin, name)

    @despite_failover
    def topic_ids(self, *topics: str) -> dict[str, str]:
        """Each topic's id, which differs if the topic is made anew or is in another cluster."""
        with self.admin() as admin:
            described = admin.describe_topics(list(topics))
        return {each["name"]: str(each.get("topic_id") or "") for each in described}

    @despite_failover
    def create_topics(self, topics: Topics, partitions: int, spare: Collection[str] = ()) -> None:
        """Create the missing topics, except those in `spare`, such as the user's own.

        A topic that the ACLs hide is left alone, since each process may know only its own.
        """
        counts = dict.fromkeys(
            [topics.windows, topics.retrain, topics.checkpoints, topics.decided], 1
        )
        with self.admin() as admin:
            described = admin.describe_topics([t for t in astuple(topics) if t not in spare])
            unknown = UnknownTopicOrPartitionError.errno
            if not (names := [each["name"] for each in described if each["error_code"] == unknown]):
                return
            copies = self.replication.on(len(admin.describe_cluster()["brokers"]))
            durable = {"min.insync.replicas": str(copies.min_insync)}
            missing = {
                topic: {
                    "num_partitions": counts.get(topic, partitions),
                    "replication_factor": copies.factor,
                    "configs": durable | (_COMPACTED if topic == topics.checkpoints else {}),
                }
                for topic in names
            }
            optional = ["segment.bytes", *([] if self.replication.min_insync else durable)]
            if refused := _create(admin, missing, optional):
                raise BrokerError(
                    f"Kafka at {self.bootstrap} refused to create {refused[0]['name']}: "
                    f"{refused[0]['error_message']} Ask its administrator to create it."
                )
            admin.wait_for_topics(list(missing))

    def widen(self, topic: str, partitions: int) -> None:
        """Add partitions to a topic until it has at least `partitions`."""
        with self.admin() as admin:
            if _count_partitions(admin, [topic]).get(topic, partitions) < partitions:
                with suppress(InvalidPartitionsError):  # another worker was quicker
                    admin.create_partitions({topic: partitions})
                # The broker answers before its metadata shows the new partitions.
                deadline_s = time.monotonic() + _CONNECT_TIMEOUT_MS / 1_000
                while _count_partitions(admin, [topic]).get(topic, 0) < partitions:
                    if time.monotonic() > deadline_s:
                        raise Interrupted(f"The new partitions of {topic} have not appeared.")
                    time.sleep(0.05)
                admin.wait_for_topics([topic])

    @contextmanager
    def translating_errors(self) -> Iterator[None]:
        """Raise the library's errors as `BrokerError`, or as `Interrupted` if they may pass."""
        try:
            yield
        except KafkaError as error:
            kind = _RequestFailed if error.retriable else BrokerError
            message = f"A request to Kafka at {self.bootstrap} failed: {error}."
            raise kind(f"{message} {remedy_for(error)}".strip()) from error

    def _options(self, *, asynchronous: bool = False) -> dict[str, Any]:
        options = {"bootstrap_servers": self.servers, "client_id": "deftstream"}
        return options | self.security.client_options(asynchronous=asynchronous)

    def _connect(self, client: Any, **options: Any) -> Any:
        try:
            return client(bootstrap_timeout_ms=_CONNECT_TIMEOUT_MS, **self._options(), **options)
        except KafkaError as error:
            first = urlsplit(f"//{self.servers[0]}")
            if cause := self.security.diagnose(first.hostname or "", first.port or 9092):
                raise Interrupted(f"Kafka at {self.bootstrap} cannot be used: {cause}") from error
            raise Interrupted(
                f"No Kafka broker answers at {self.bootstrap} ({type(error).__name__}). Check "
                "kafka.bootstrap, or leave it empty and run `deftstream up` for a local broker."
            ) from error


def remedy_for(error: BaseException) -> str:
    """What to do about an error of either client library, if its kind tells."""
    return _ACLS if "AuthorizationFailed" in type(error).__name__ else ""


def too_large(topic: str, size: int) -> str:
    """The cause and the remedy, for a single record that a topic refuses for its size."""
    return f"{topic} takes no record of {size:,} bytes. Raise its max.message.bytes"


def _create(admin: Any, topics: dict[str, Any], optional: list[str]) -> list[dict[str, Any]]:
    """Create topics, and return the broker's results for those that it refuses.

    A managed service such as MSK Serverless refuses the configs that it fixes itself. So the
    `optional` ones are left out where they have to be, and as few of them as can be.
    """
    refused = []
    for left_out in (each for n in range(len(optional) + 1) for each in combinations(optional, n)):
        asked = {}
        for name, each in topics.items():
            configs = {key: value for key, value in each["configs"].items() if key not in left_out}
            asked[name] = each | {"configs": configs}
        results = admin.create_topics(asked, raise_errors=False)["topics"]
        # Another of our processes may have been quicker.
        refused = [r for r in results if r["error_code"] not in (0, TopicAlreadyExistsError.errno)]
        if not any(each["error_code"] in _REFUSED_CONFIG for each in refused):
            break
        topics = {each["name"]: topics[each["name"]] for each in refused}
    return refused


def _describe_group(admin: Any, name: str) -> ConsumerGroup:
    members, offsets = admin.describe_groups([name])[name]["members"], {}
    for (topic, partition), committed in admin.list_group_offsets(name)[name].items():
        offsets.setdefault(topic, {})[partition] = committed.offset
    return ConsumerGroup(members=len(members), offsets=offsets)


def _count_partitions(admin: KafkaAdminClient, topics: Collection[str]) -> dict[str, int]:
    counts = {}
    for topic in admin.describe_topics(list(topics)):
        if not topic["error_code"]:
            counts[topic["name"]] = len(topic["partitions"])
        elif topic["error_code"] != UnknownTopicOrPartitionError.errno:
            raise for_code(topic["error_code"])(topic["name"])
    return counts
