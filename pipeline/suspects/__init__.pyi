from .graph import (
    BY_ASSOCIATION as BY_ASSOCIATION,
    ENDS as ENDS,
    FLOOR as FLOOR,
    STRONG as STRONG,
    SUSPECT as SUSPECT,
    Evidence as Evidence,
    SuspectGraph as SuspectGraph,
    has_confirmed_account as has_confirmed_account,
)
from .looks import (
    Look as Look,
    Reviser as Reviser,
    is_worth_publishing as is_worth_publishing,
    look as look,
    try_out as try_out,
)
from .risks import RISKY as RISKY, Risks as Risks
from .surroundings import (
    AT_ARRIVAL as AT_ARRIVAL,
    SUSPICION_UNIT as SUSPICION_UNIT,
    Neighbourhoods as Neighbourhoods,
    Suspicion as Suspicion,
)
