"""The one loop that replays closed windows, for training, recovery, `verify` and `explain`."""

from collections.abc import Iterable, Iterator

from ...streams.windowing.spec import FOREVER, NEVER
from ...streams.windowing.windower import Window
from ..state.window_context import WindowContext
from .history import History

ALL_WINDOWS = range(NEVER, FOREVER)


def replay(
    history: History, windows: Iterable[Window], wanted: range = ALL_WINDOWS
) -> Iterator[WindowContext]:
    """Advance `history` through `windows`, and stop before the end of `wanted`.

    Yields:
        The context of each `wanted` window that has anything to score, just as a worker saw it.
    """
    for window in windows:
        if window.index >= wanted.stop:
            return
        context = history.advance(window).context
        if context.subject_count and window.index >= wanted.start:
            yield context
