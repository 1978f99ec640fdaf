from .accounts import ACCOUNT_COUNTERS as ACCOUNT_COUNTERS, AccountState as AccountState
from .catalog import (
    component_kind as component_kind,
    new_component as new_component,
    new_table as new_table,
)
from .categories import (
    BUCKETS as BUCKETS,
    NO_CATEGORY as NO_CATEGORY,
    buckets as buckets,
    one_hot as one_hot,
    value_keys as value_keys,
)
from .component import StateComponent as StateComponent, Transaction as Transaction
from .edge_batch import EdgeBatch as EdgeBatch
from .edge_index import (
    DUPLICATE as DUPLICATE,
    NEW as NEW,
    Admission as Admission,
    EdgeIndex as EdgeIndex,
)
from .hubs import (
    counterparties_in as counterparties_in,
    hubs_among as hubs_among,
    stored_counterparties as stored_counterparties,
)
from .keys import (
    Keys as Keys,
    combine as combine,
    hash_id as hash_id,
    hash_ids as hash_ids,
    last_of_each as last_of_each,
)
from .label_changes import (
    APPLIED_LABELS as APPLIED_LABELS,
    EDGE_LABEL_EVENT as EDGE_LABEL_EVENT,
    LabelChanges as LabelChanges,
    LabelEvents as LabelEvents,
)
from .links import (
    NO_LINK as NO_LINK,
    link_keys as link_keys,
    link_keys_of as link_keys_of,
    name_keys as name_keys,
)
from .numbering import Positions as Positions, find as find, number as number, rank as rank
from .pairs import PAIR_COUNTERS as PAIR_COUNTERS, PairState as PairState
from .parts import Part as Part, count_parts as count_parts, split as split
from .profiles import (
    OF_A_CATEGORY as OF_A_CATEGORY,
    OF_A_NUMBER as OF_A_NUMBER,
    PROFILE_DAYS as PROFILE_DAYS,
    Profiles as Profiles,
)
from .record_table import (
    Records as Records,
    RecordTable as RecordTable,
    as_words as as_words,
    copy_of as copy_of,
)
from .updates import Updates as Updates, moved as moved, moved_by as moved_by
from .window_context import WindowContext as WindowContext
from .window_graph import WindowGraph as WindowGraph, magnitudes as magnitudes
