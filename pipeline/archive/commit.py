"""The record of one commit. It is both the checkpoint in Kafka and the manifest in the archive."""

import uuid
from collections.abc import Collection, Iterable, Iterator
from dataclasses import replace
from typing import TypeVar

import msgspec

from ...streams.errors import StorageError
from ...streams.ingest import Progress
from ...streams.records import Offsets
from ...streams.windowing import NEVER
from ..config import FORMAT_VERSION, Fingerprint, HistoryConfig, SuspectLimits
from ..migration.records import Versioned, upgraded_record

_T = TypeVar("_T")


class StateSnapshot(msgspec.Struct, frozen=True):
    """History as it stood after one commit.

    Attributes:
        sequence: The number of that commit.
        first_open: The first window that the snapshot does not include.
        last_scored: The last window before it that had anything to score.
        files: The runs of each table, the oldest first. Snapshots share those that they both have.
        complete_from: The first window that each component has seen, if not the first of all.
    """

    sequence: int
    first_open: int
    last_scored: int | None
    files: dict[str, list[str]]
    complete_from: dict[str, int] = {}

    @property
    def all_files(self) -> list[str]:
        return [file for runs in self.files.values() for file in runs]

    def holds(self, components: Iterable[str]) -> bool:
        return all(name in self.files for name in components)


class Scoring(msgspec.Struct, frozen=True):
    """What a commit's scores depend on besides its inputs, its fingerprint and the model's state.

    Attributes:
        model: The champion's version.
        digest: The hash of the champion's files, since another registry reuses the same versions.
        device: "cpu" or "cuda".
        max_edges: The size above which a window was scored in parts.
        alerts: False in a backfill, which raises none.
        feature_set: The champion's, and so that of the warm-up samples.
        rules_alert_in_sample: Whether rules raised alerts on `in_sample` rows.
        validation: The champion's `Model.label_figures`.
        suspect_limits: The limits of the suspect graph, if the stream kept one.
    """

    model: str
    digest: str
    device: str
    max_edges: int
    alerts: bool
    feature_set: str
    rules_alert_in_sample: bool
    validation: dict[str, float]
    suspect_limits: SuspectLimits | None = None


class Rebuilt(msgspec.Struct, frozen=True):
    """The record that `rebuild` filled this archive from another.

    Attributes:
        source: The `id` of the other's last commit.
        sequence: The rebuild's own last commit, or None while it is under way.
        published_from: The scores of earlier windows are not sent to Kafka, which has had the
            other archive's for the same rows.
    """

    source: str
    sequence: int | None
    published_from: int


class Refill(msgspec.Struct, frozen=True):
    """How far a stream had published when its archive was restored from an older backup.

    Until it is that far again, what the worker archives is not sent to Kafka a second time.

    Attributes:
        first_open: The first window that had not closed.
        first_unscored: The same or, if windows were waiting for a model, the first of those.
        offsets: How far the input had been read.
    """

    first_open: int
    first_unscored: int
    offsets: Offsets

    def is_over(self, progress: Progress) -> bool:
        return progress.first_open >= self.first_open and not any(
            self.had_read(topic, partition, offset)
            for topic, partitions in progress.offsets.items()
            for partition, offset in partitions.items()
        )

    def had_read(self, topic: str, partition: int, offset: int) -> bool:
        return offset < self.offsets.get(topic, {}).get(partition, 0)


class Commit(msgspec.Struct, frozen=True, kw_only=True):
    """What one commit adds to a shard's archive, and all that a worker needs to go on from it.

    Paths are relative to the archive.

    Attributes:
        id: Tells the commit from any other, in whichever archive.
        sequence: Counts the shard's commits from 0, with no gaps.
        made_at: The writer's clock, in microseconds since the epoch. No result depends on it.
        fingerprint: The settings under which the stream is kept.
        progress: How far the input has been read. A commit made without a broker has no offsets.
        topic_ids: Kafka's ids of the topics to which the offsets belong.
        scoring: None until the stream has a model.
        policy: The digest of the policy that decided which rows alert.
        unscored_from: The first commit whose windows were *collected*: they closed with no model,
            and are yet to be scored.
        tables: The file that the commit adds to each table.
        open_rows: The files that hold the open windows' edges, nodes and labels.
        spilled: The `open_rows` files that are not held in memory, each with its first window.
        model_state: The file of the champion's evolving state.
        warmup_samples: The file that holds the sample of each of the latest windows.
        last_scored: The last window that had anything to score.
        cases_opened: How many cases the shard has opened, which numbers the next.
        components: The state components that the stream keeps.
        label_dates_checked_from: The first window whose edges refuse labels that are dated well
            before them. Earlier edges took any label with their id, and a replay must do the same.
        own_times_from: The first window whose late edges count at their own times in aggregates.
            Earlier ones counted at the time of their group's latest edge, and a replay must do the
            same. Read it through `history_config`.
        snapshot: The latest snapshot of history. Recovery replays the windows after it.
        base: The snapshot that stands for the commits that retention has removed. The oldest
            commit that is retained, `start`, is the one after it.
        anchors: Later snapshots, which will each become the `base` in turn.
        earlier: Snapshots before the latest, fewer the older they are, from which to replay.
        unfinished: The files of a snapshot that is still being written.
        rebuilt: Where the stream's past came from, if from another archive.
        refill: What Kafka has had already, while the stream catches up from a backup.
    """

    v: int = FORMAT_VERSION
    id: str = msgspec.field(default_factory=lambda: uuid.uuid4().hex)
    shard: int
    sequence: int
    made_at: int
    fingerprint: Fingerprint
    progress: Progress
    topic_ids: dict[str, str]
    scoring: Scoring | None
    policy: str
    unscored_from: int | None
    tables: dict[str, str]
    open_rows: dict[str, list[str]]
    spilled: dict[str, int]
    model_state: str | None
    warmup_samples: dict[int, str]
    last_scored: int | None
    cases_opened: int
    components: tuple[str, ...]
    label_dates_checked_from: int
    own_times_from: int
    snapshot: StateSnapshot | None
    base: StateSnapshot | None
    anchors: list[StateSnapshot]
    earlier: list[StateSnapshot]
    unfinished: list[str]
    rebuilt: Rebuilt | None
    refill: Refill | None

    @property
    def start(self) -> int:
        """The sequence number of the oldest commit that is retained."""
        return self.base.sequence + 1 if self.base else 0

    @property
    def retained(self) -> range:
        """The sequence numbers from the oldest commit that is retained to this one."""
        return range(self.start, self.sequence + 1)

    def newest_first(self) -> Iterator[range]:
        """`retained` in parts that double in length, for a search that may soon be over."""
        rest, length = self.retained, 16
        while rest:
            yield rest[-length:]
            rest, length = rest[:-length], 2 * length

    @property
    def published_from(self) -> int:
        """The first window whose scores and alerts are sent on."""
        return self.rebuilt.published_from if self.rebuilt else NEVER

    @property
    def ends_rebuild(self) -> bool:
        """Whether the commit is the last of a rebuild, and so no worker's."""
        return self.rebuilt is not None and self.rebuilt.sequence == self.sequence

    @property
    def in_backfill(self) -> bool:
        """Whether the commit was made by a backfill or a rebuild that had yet to finish."""
        return not self.progress.offsets and self.progress.boundary is None

    @property
    def snapshots(self) -> list[StateSnapshot]:
        """The snapshots that the archive keeps. Ask only a shard's last commit for them."""
        kept = list(filter(None, (self.snapshot, self.base, *self.anchors, *self.earlier)))
        if not all(each.files for each in kept):
            raise StorageError(
                f"The history of shard {self.shard} is in an earlier format. Stop any worker of an "
                "earlier release, and run `deftstream migrate`."
            )
        return kept

    @property
    def working_files(self) -> list[str]:
        """The files, besides the tables', that must be kept for a worker to go on from here."""
        files = [file for each in self.open_rows.values() for file in each]
        for snapshot in self.snapshots:
            files += snapshot.all_files
        return [
            *dict.fromkeys(files),
            *filter(None, [self.model_state]),
            *set(self.warmup_samples.values()),
        ]

    def history_config(self, settings: HistoryConfig) -> HistoryConfig:
        """The settings under which the stream's windows are replayed, and later ones are added."""
        return replace(settings, own_times_from=min(self.own_times_from, self.progress.first_open))

    def snapshot_before(self, window: int, components: Collection[str]) -> StateSnapshot | None:
        """The latest snapshot from which `components` can be replayed up to `window`."""
        for snapshot in sorted(self.snapshots, key=lambda each: -each.sequence):
            if snapshot.first_open <= window and snapshot.holds(components):
                return snapshot
        return self.base

    def encode(self) -> bytes:
        return msgspec.json.encode(self)

    @classmethod
    def decode(cls, data: bytes, place: str) -> "Commit":
        return decode_versioned(data, cls, place)


def decode_versioned(data: bytes, kind: type[_T], place: str) -> _T:
    """Decode a stored JSON record that has a format version `v`. `place` names it in an error."""
    try:
        if (version := msgspec.json.decode(data, type=Versioned).v) > FORMAT_VERSION:
            raise StorageError(f"{place} has format version {version}. Upgrade deftstream.")
        current = data if version == FORMAT_VERSION else upgraded_record(data)
        return msgspec.json.decode(current, type=kind)
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise StorageError(f"{place} is damaged ({error}). Restore it from a backup.") from error
