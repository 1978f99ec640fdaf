from .explanation import (
    Explanation as Explanation,
    Member as Member,
    Neighbour as Neighbour,
    explain as explain,
)
from .lookup import find_score as find_score
from .reconstruction import ScoreReconstructor as ScoreReconstructor
