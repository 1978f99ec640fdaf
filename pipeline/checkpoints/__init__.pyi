from .checkpointing import CheckpointedEngine as CheckpointedEngine
from .compaction import compact as compact, is_due_after as is_due_after
from .pending_commit import Gap as Gap, PendingCommit as PendingCommit
from .snapshots import (
    SNAPSHOT_EVERY_ROWS as SNAPSHOT_EVERY_ROWS,
    ArchiveReplay as ArchiveReplay,
    SnapshotWriter as SnapshotWriter,
    first_unscored as first_unscored,
    load_model_state as load_model_state,
    restore_gatherer as restore_gatherer,
    restore_history as restore_history,
    restore_suspects as restore_suspects,
)
