"""Restores the history of each shard from the archive, without changing the archive."""

from collections import deque
from collections.abc import Collection
from dataclasses import dataclass, field

import pyarrow as pa
import pyarrow.compute as pc

from ...streams.kafka.cluster import TopicPartition
from ...streams.serde.messages import Batch
from ...streams.windowing.decided import part_of
from ...streams.windowing.polls import Offsets, earliest_of
from ...streams.windowing.spec import NEVER
from ..archive.archive import Archive
from ..archive.reading import last_with_open_rows, open_rows, require_same_stream
from ..config.config import Config
from ..runtime.recovery import ArchiveReplay
from ..scoring.history import History
from ..scoring.live_history import LiveHistory
from .backlog import Backlog
from .records import DecisionCodec


@dataclass(slots=True)
class Restored:
    """The stream as its last commits have it.

    Attributes:
        components: The state components that the `histories` keep.
        backlog: The edges of the open windows, which the histories have yet to be given.
        closed_until: For each shard, the time from which history knows an edge by its id. A
            later decision is added unless history has it, since the worker may be yet to read it.
            It is emptied once all earlier decisions have been read.
        offsets: Where to go on reading the input topics.
        topic_ids: Kafka's ids of the topics to which the offsets belong.
        has_caught_up: Whether those topics have been read to their ends.
    """

    components: frozenset[str]
    histories: dict[int, LiveHistory] = field(default_factory=dict)
    backlog: Backlog = field(default_factory=Backlog)
    closed_until: dict[int, int] = field(default_factory=dict)
    offsets: Offsets = field(default_factory=dict)
    topic_ids: dict[str, str] = field(default_factory=dict)
    has_caught_up: bool = False

    def queue_decided(
        self, batch: Batch, codec: DecisionCodec, erased: Collection[tuple[int, str]]
    ) -> None:
        """Queue the edges of a batch of the topic `decided`, but for some (shard, id)s.

        The worker is yet to commit them, and the journal may have let them go. Once history has
        caught up, the topic `decisions` brings the same edges.
        """
        for shard in () if self.has_caught_up else self.histories:
            edges = codec.edges(part_of(shard, batch).values)
            ids = pa.array([id for at, id in erased if at == shard], pa.string())
            source = TopicPartition(batch.topic, batch.partition)
            self.backlog.add(shard, edges.filter(~pc.field("id").isin(ids)), source)

    def add_empty_shard(self, shard: int, config: Config) -> None:
        history = History(config.history_config, "edge", self.components)
        self.histories[shard] = LiveHistory(history, config.history_config)


def restore(archive: Archive, config: Config, components: Collection[str]) -> Restored:
    """Replay every shard from its latest snapshot that has the `components`."""
    restored, offsets = Restored(frozenset(components)), []
    restored.add_empty_shard(0, config)
    for shard in archive.shards():
        last, edges = last_with_open_rows(shard, "edges")
        if last is None:
            continue
        require_same_stream(last, config)
        labels, first_open = open_rows(shard, last, "labels"), last.progress.first_open
        replay = ArchiveReplay(shard, config, last, components=components, only=True)
        deque(replay.contexts(), maxlen=0)
        live = LiveHistory(replay.history, config.history_config, first_open)
        live.add_labels(labels.drop_columns(["window", "late"]))
        restored.histories[shard.shard] = live
        restored.backlog.add(shard.shard, edges)
        if first_open != NEVER:
            remembered = first_open - config.history_config.label_horizon + 1
            restored.closed_until[shard.shard] = config.spec.start(remembered)
        restored.topic_ids |= last.topic_ids
        offsets.append(last.progress.offsets)
    restored.offsets = earliest_of(*offsets)
    return restored
