from .archive import Archive as Archive, StagedCommit as StagedCommit
from .claims import claimed as claimed
from .commit import (
    Commit as Commit,
    Rebuilt as Rebuilt,
    Refill as Refill,
    Scoring as Scoring,
    StateSnapshot as StateSnapshot,
    decode_versioned as decode_versioned,
)
from .decisions import (
    HELD as HELD,
    HELD_DECISIONS as HELD_DECISIONS,
    DecisionFiles as DecisionFiles,
    file_name as file_name,
)
from .heartbeats import (
    SERVERS as SERVERS,
    SHARDS as SHARDS,
    TRAINERS as TRAINERS,
    Heartbeat as Heartbeat,
    Sample as Sample,
    ServerState as ServerState,
    ShardState as ShardState,
)
from .metadata_store import (
    ACCOUNT_VERDICTS as ACCOUNT_VERDICTS,
    VERDICTS as VERDICTS,
    AccountVerdict as AccountVerdict,
    ActionName as ActionName,
    Alarm as Alarm,
    CaseActionName as CaseActionName,
    CaseAlert as CaseAlert,
    Filing as Filing,
    JobOutcome as JobOutcome,
    JobRecord as JobRecord,
    MetadataStore as MetadataStore,
    Published as Published,
    Trigger as Trigger,
    UserAction as UserAction,
    Verdict as Verdict,
    new_id as new_id,
)
from .payments import (
    MOVED as MOVED,
    as_updated as as_updated,
    updated as updated,
    updates_of as updates_of,
)
from .resolutions import (
    Resolutions as Resolutions,
    key_of as key_of,
    resolution_in as resolution_in,
)
from .runs import open_runs as open_runs, open_table as open_table, save_run as save_run
from .search import (
    ACTIVITY_COLUMNS as ACTIVITY_COLUMNS,
    ArchiveEdgeFinder as ArchiveEdgeFinder,
    account_activity as account_activity,
    archived_forms as archived_forms,
    forms_by_prefix as forms_by_prefix,
    ids_in as ids_in,
    involves as involves,
    labelled_as_of as labelled_as_of,
    transactions as transactions,
    with_column as with_column,
    with_ids as with_ids,
)
from .segments import (
    COMMIT as COMMIT,
    MANIFESTS as MANIFESTS,
    Contents as Contents,
    anchor_is_due as anchor_is_due,
    despite_compaction as despite_compaction,
    expire as expire,
    thin_out as thin_out,
)
from .store import (
    Store as Store,
    conformed as conformed,
    despite_replacement as despite_replacement,
)
from .tables import (
    ARCHIVED as ARCHIVED,
    CASE_LOG as CASE_LOG,
    DECISIONS as DECISIONS,
    LOGGED as LOGGED,
    RESOLUTIONS as RESOLUTIONS,
    for_files as for_files,
)
from .windows import (
    closed_windows as closed_windows,
    expired_labels as expired_labels,
    inputs_of as inputs_of,
    last_with_open_rows as last_with_open_rows,
    not_yet_due as not_yet_due,
    open_rows as open_rows,
    require_same_stream as require_same_stream,
    settled_view as settled_view,
    with_canonical_categories as with_canonical_categories,
)
