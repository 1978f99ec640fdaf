from .checkpointing import CheckpointedEngine as CheckpointedEngine
from .compaction import compact as compact, is_due_after as is_due_after
from .driver import WINDOWS_AT_ONCE as WINDOWS_AT_ONCE, Driver as Driver
from .pending_commit import Gap as Gap, PendingCommit as PendingCommit
from .snapshots import (
    SNAPSHOT_EVERY_ROWS as SNAPSHOT_EVERY_ROWS,
    ArchiveReplay as ArchiveReplay,
    SnapshotWriter as SnapshotWriter,
    load_model_state as load_model_state,
    restore_gatherer as restore_gatherer,
    restore_history as restore_history,
)
from .suspects import (
    SuspectReplay as SuspectReplay,
    first_unscored as first_unscored,
    follow_suspects as follow_suspects,
    latest_suspects as latest_suspects,
    restore_suspects as restore_suspects,
)
