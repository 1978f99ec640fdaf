from .casebook import (
    STATES as STATES,
    AlertKey as AlertKey,
    Casebook as Casebook,
    Handling as Handling,
    places as places,
    updates_in as updates_in,
)
from .gatherer import CaseGatherer as CaseGatherer
from .holds import held_alerts as held_alerts
from .outcomes import (
    OUTCOME_WORDS as OUTCOME_WORDS,
    ArchivedOutcomes as ArchivedOutcomes,
    Outcome as Outcome,
    Tally as Tally,
    outcomes_of as outcomes_of,
    tally as tally,
)
