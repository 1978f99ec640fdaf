from .graph import (
    FLOOR as FLOOR,
    STRONG as STRONG,
    SUSPECT as SUSPECT,
    Evidence as Evidence,
    SuspectGraph as SuspectGraph,
)
from .looks import (
    Look as Look,
    Reviser as Reviser,
    is_worth_publishing as is_worth_publishing,
    look as look,
)
from .surroundings import Neighbourhoods as Neighbourhoods
