"""The two moments at which an edge can be scored."""

from typing import Literal, get_args

# At its window's close, with the whole window in view; or at its arrival, from its past alone.
Moment = Literal["close", "arrival"]
MOMENTS: tuple[Moment, ...] = get_args(Moment)
