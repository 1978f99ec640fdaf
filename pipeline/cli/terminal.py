"""Terminal output and signals. Results go to stdout, and progress to stderr."""

import signal
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import msgspec

from ...streams.waiting import Interval
from .logs import log, wants_json

if TYPE_CHECKING:
    from ...models.core.fit import Epoch

_PROGRESS_EVERY_S = 5


def interrupt_on_signals() -> None:
    """Make SIGTERM and SIGHUP act as Ctrl-C, for a command that must end in good order."""
    for name in ("SIGTERM", "SIGHUP"):
        number = getattr(signal, name, None)
        if number and signal.getsignal(number) != signal.SIG_IGN:  # as SIGHUP is under nohup
            signal.signal(number, lambda *_: signal.raise_signal(signal.SIGINT))
    signal.signal(signal.SIGINT, signal.default_int_handler)


def show(result: Any, as_json: bool, text: str) -> None:
    """Print a command's result: `result` as JSON, or else `text`."""
    print(msgspec.json.encode(result).decode() if as_json else text)


def table(header: Sequence[str], rows: Sequence[Sequence[Any]]) -> str:
    """Format aligned columns. Cells are never cut or wrapped, and cannot hold terminal escapes."""
    lines = [[printable(cell) for cell in row] for row in (header, *rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    lines.insert(1, ["-" * width for width in widths])
    return "\n".join("  ".join(map(str.ljust, line, widths)).rstrip() for line in lines)


def printable(cell: Any) -> str:
    """A cell's text, with any control character escaped."""
    text = "" if cell is None else str(cell)
    return text if text.isprintable() else repr(text)


@contextmanager
def progress(what: str) -> Iterator[Callable[[int, int], None]]:
    """Yield a function of (done, total) that draws a bar on a terminal, and elsewhere logs."""
    if wants_json() or not sys.stderr.isatty():
        interval = Interval(_PROGRESS_EVERY_S)

        def log_progress(done: int, total: int) -> None:
            if interval.is_due():
                log.info("%s: %s of %s", what, f"{done:,}", f"{total:,}")

        yield log_progress
        return
    from rich.console import Console
    from rich.progress import Progress

    with Progress(console=Console(stderr=True), transient=True, redirect_stdout=False) as bar:
        task = bar.add_task(what, total=None)
        yield lambda done, total: bar.update(task, completed=done, total=total)


def show_epoch(epoch: "Epoch") -> None:
    log.info("Epoch %d: loss %.4f, validation %.3f", epoch.number, epoch.loss, epoch.validation)
