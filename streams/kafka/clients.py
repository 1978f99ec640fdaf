"""Typed clients for users' own programs. The records are plain JSON, so any client will do."""

import math
from collections.abc import Iterator, Mapping
from datetime import datetime
from functools import cached_property
from typing import Any, Self

import msgspec
from confluent_kafka import OFFSET_END

from ..errors import BrokerError, ConfigError
from ..ingest.schema_registry import RegistrySettings, SchemaRegistry
from ..ingest.serde import Deserializer
from ..records import (
    DEFAULT_STREAM,
    Alert,
    Edge,
    InvalidRecord,
    Label,
    Node,
    Score,
    Topics,
    Watermark,
)
from .cluster import Cluster
from .control import is_sharded
from .security import Security
from .topic_reader import TopicReader, values_of

_DELIVERY_MS = 120_000

_encode = msgspec.json.Encoder().encode


class Producer:
    """Sends edges, node records and labels to a stream's topics, keyed by id.

        with Producer("broker:9092") as producer:
            producer.send(Edge("tx-1", "alice", "bob", datetime.now(UTC), amount=12.5))

    Sending is asynchronous. `flush` and `close` raise `BrokerError` if any record was lost.

    Under `window.sharding = "partition"`, each edge partition is a graph of its own, and only the
    caller knows to which graph an edge belongs. Edges and watermarks then need a `shard`, here or
    in each call. Without one they raise `DeftstreamError`, provided that the ACLs let this client
    describe the stream's topic `checkpoints`. Labels and node records reach every shard.

    Args:
        bootstrap: The brokers, as `host:port` with commas between.
        stream: The config's `stream.name`. The topics are `<stream>.edges` and so on.
        topics: The names that `[topics]` changes, such as `{"labels": "fraud.labels"}`.
        security: TLS and SASL settings. The default is neither.
        shard: The shard of every edge and watermark whose call names none.

    Raises:
        BrokerError: No broker answers, or the edge topic does not exist.
    """

    def __init__(
        self,
        bootstrap: str,
        *,
        stream: str = DEFAULT_STREAM,
        topics: Mapping[str, str] | None = None,
        security: Security | None = None,
        shard: int | None = None,
    ) -> None:
        self._cluster = Cluster(bootstrap, security or Security())
        self._names = names = Topics(**topics or {}).of(stream)
        self._topics = {Edge: names.edges, Node: names.nodes, Label: names.labels}
        self._partitions = range(len(self._cluster.partitions(names.edges)))
        self._shard = None if shard is None else self._partition_of(shard)
        self._failures = failures = list[str]()
        options = {
            "message.timeout.ms": _DELIVERY_MS,
            "delivery.report.only.error": True,
            "on_delivery": lambda error, _: failures.append(error.str()),
        }
        self._producer = self._cluster.producer(options, names.edges)

    def send(self, record: Edge | Node | Label, *, shard: int | None = None) -> None:
        """Queue one record for its topic.

        Args:
            record: The record. A missing number is None: NaN and infinity raise `ValueError`.
            shard: An edge's shard, on a sharded stream. Other records ignore it.
        """
        if type(record) not in self._topics:
            raise TypeError(f"expected an Edge, a Node or a Label, not {type(record).__name__}")
        if not _is_finite(msgspec.structs.astuple(record)):  # JSON would turn it into null
            raise ValueError(
                f"{record.id}: a number is NaN or infinite; use None for a missing one"
            )
        partition = self._partition_for(shard) if type(record) is Edge else None
        self._send(self._topics[type(record)], _encode(record), str(record.id).encode(), partition)

    def watermark(
        self, time: datetime | float, *, hold: bool = False, shard: int | None = None
    ) -> None:
        """Promise that every edge before `time` has been sent, so that windows can close.

        Args:
            time: An event time, in any form that an edge's may have.
            hold: Whether to keep silence from closing windows, until a watermark without it.
            shard: The shard for which the promise holds, on a sharded stream.
        """
        partition = self._partition_for(shard)
        self.flush()  # labels and nodes must be there before their window closes
        for each in self._partitions if partition is None else [partition]:
            self._send(self._names.edges, _encode(Watermark(time, hold)), partition=each)

    def flush(self) -> None:
        """Wait until the broker has every record sent so far."""
        with self._cluster.translating_errors():
            while self._producer is not None and self._producer.flush(0.5):
                pass  # a little at a time, so that Ctrl-C is heard
        failures, self._failures[:] = self._failures.copy(), []
        if failures:
            raise BrokerError(f"{len(failures)} records were not delivered: {failures[0]}")

    def close(self) -> None:
        """Flush, and disconnect."""
        try:
            self.flush()
        finally:
            self._producer = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @cached_property
    def _sharded(self) -> bool:
        return len(self._partitions) > 1 and is_sharded(self._cluster, self._names.checkpoints)

    def _partition_for(self, shard: int | None) -> int | None:
        """The edge partition for a call that names `shard`, or None if any will do."""
        if shard is not None:
            return self._partition_of(shard)
        if self._shard is None and self._sharded:
            raise ConfigError(
                f'{self._names.edges} is sharded (window.sharding = "partition"), so edges and '
                f"watermarks must name their graph. Give shard=0 to {self._partitions[-1]} to "
                "Producer(), or to each send() and watermark()."
            )
        return self._shard

    def _partition_of(self, shard: int) -> int:
        if shard not in self._partitions:
            raise ConfigError(
                f"There is no shard {shard!r}. Shards are the partitions of {self._names.edges}: "
                f"0 to {self._partitions[-1]}."
            )
        return int(shard)

    def _send(
        self, topic: str, value: bytes, key: bytes | None = None, partition: int | None = None
    ) -> None:
        if self._producer is None:
            raise BrokerError("This producer has been closed. Make a new one.")
        with self._cluster.translating_errors():
            while True:
                try:
                    self._producer.produce(
                        topic, value, key, -1 if partition is None else partition
                    )
                    break
                except BufferError:  # its queue is full
                    self._producer.poll(0.1)
            self._producer.poll(0)  # which notes failures, and renews an OAuth token


def _is_finite(value: object) -> bool:
    if isinstance(value, dict | list | tuple):
        return all(map(_is_finite, value.values() if isinstance(value, dict) else value))
    return not isinstance(value, float) or math.isfinite(value)


class ScoreConsumer:
    """Iterates over a stream's committed `Score` records, or over its `Alert` records.

        with ScoreConsumer("broker:9092", group="case-manager", alerts=True) as consumer:
            for alert in consumer:
                print(alert.id, alert.score)

    It reads as `read_committed`, so it never sees the scores of an aborted commit.

    Args:
        bootstrap: The brokers, as `host:port` with commas between.
        stream: The config's `stream.name`. The topics are `<stream>.scores` and so on.
        topics: The names that `[topics]` changes, such as `{"scores": "fraud.scores"}`.
        security: TLS and SASL settings. The default is neither.
        group: A consumer group, other than the stream's name. In a group the consumer
            resumes where it stopped, and commits a batch once the loop has been through all of it,
            so a crash repeats records and never skips them. Without one it starts at the oldest.
        alerts: Whether to read the alerts, with their reasons, and not every score.
        follow: Whether to wait for new records. If not, the loop ends where the topic ended when
            the loop began.
        schema_registry: For a topic that is Avro, the settings of `[schema_registry]`, such as
            `{"url": "https://registry:8081"}`.

    Raises:
        BrokerError: No broker answers, or the topic does not exist.
    """

    def __init__(
        self,
        bootstrap: str,
        *,
        stream: str = DEFAULT_STREAM,
        topics: Mapping[str, str] | None = None,
        security: Security | None = None,
        group: str | None = None,
        alerts: bool = False,
        follow: bool = True,
        schema_registry: Mapping[str, Any] | None = None,
    ) -> None:
        if group == stream:  # as a member, it could keep the worker from its partitions
            raise ConfigError(f"The group {group!r} is the worker's. Choose another name.")
        registry = SchemaRegistry(RegistrySettings(**schema_registry)) if schema_registry else None
        self._as_json = Deserializer(registry).as_json
        names = Topics(**topics or {}).of(stream)
        self._topic = names.alerts if alerts else names.scores
        self._decode = msgspec.json.Decoder(Alert if alerts else Score).decode
        self._group, self._follow = group, follow
        self._reader = TopicReader(Cluster(bootstrap, security or Security()), [self._topic], group)
        self._unread: list[bytes] = []  # the rest of a batch, last first
        if not group:
            self._reader.seek(self._reader.firsts)

    def __iter__(self) -> Iterator[Score]:
        if not self._follow:
            self._reader.ends = self._reader.offsets_at(OFFSET_END)
        yield from self._finish_batch()
        for batches in self._reader.fetches(follow=self._follow):
            self._unread = values_of(batches)[::-1]
            yield from self._finish_batch()

    def _finish_batch(self) -> Iterator[Score]:
        if not self._unread:
            return
        while self._unread:
            try:
                # Taken only once it is read, since the registry may be away.
                score = self._decode(self._as_json(self._unread[-1], self._topic))
                self._unread.pop()
            except (msgspec.DecodeError, InvalidRecord) as error:
                self._unread.pop()
                raise BrokerError(
                    f"{self._topic} holds a record that is no score: {error}"
                ) from error
            yield score
        if self._group:
            self._reader.commit()

    def close(self) -> None:
        """Disconnect. A batch that the loop has not finished is not committed."""
        self._reader.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
