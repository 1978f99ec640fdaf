"""Chooses a window length that suits a file."""

from ...streams.records import DAY, TimeAxis, parse_duration

_DURATIONS = ("1s", "10s", "1m", "5m", "15m", "1h", "6h", "1d", "7d", "30d", "365d")
_STEPS = [digit * 10**power for power in range(18) for digit in (1, 2, 5)]
# Enough windows to split, and few enough to train on in minutes.
_FEWEST, _MOST = 15, 400
_SPARSE = 10  # edges a window, below which a window is hardly a graph


def window_length(span: int, edges: int, moments: int, axis: TimeAxis) -> int:
    """The length in ticks: a day or a step, unless that gives too few, too many or sparse windows.

    Args:
        span: The ticks from the first edge to the last.
        edges: How many edges there are.
        moments: How many distinct times they have, since plain dates cannot be cut into hours.
        axis: Whether the times are dates or steps.
    """
    lengths = _STEPS if axis.stepped else list(map(parse_duration, _DURATIONS))
    windows = [span // length + 1 for length in lengths]
    n = 0 if axis.stepped else lengths.index(DAY)
    while n > 0 and windows[n] < _FEWEST and windows[n] < windows[n - 1] <= 2 * moments:
        n -= 1
    while n + 1 < len(lengths) and windows[n + 1] >= _FEWEST:
        if windows[n] <= _MOST and edges >= _SPARSE * windows[n]:
            break
        n += 1
    return lengths[n]


def format_duration(ticks: int, axis: TimeAxis) -> str | int:
    """A duration as the config has it, in its largest whole unit."""
    if axis.stepped:
        return ticks
    units = {unit: parse_duration(f"1{unit}") for unit in ("d", "h", "m", "s", "ms", "us")}
    return next(f"{ticks // size}{unit}" for unit, size in units.items() if ticks % size == 0)
