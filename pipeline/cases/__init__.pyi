from .casebook import (
    STATES as STATES,
    Casebook as Casebook,
    Handling as Handling,
    places as places,
    updates_in as updates_in,
)
from .gatherer import CaseGatherer as CaseGatherer
