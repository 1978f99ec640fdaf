"""Results go to stdout; progress, logs and errors to stderr."""

import logging
import signal
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import msgspec

from ...streams.errors import without_secrets

if TYPE_CHECKING:
    from ...models.fit import Epoch

log = logging.getLogger("deftstream")

_PROGRESS_EVERY_S = 5


class _Discreet(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return without_secrets(super().format(record))


def show_logs() -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(_Discreet("%(asctime)s  %(message)s", "%H:%M:%S"))
    log.handlers = [handler]
    log.setLevel(logging.INFO)
    log.propagate = False
    # These log every retry, with tracebacks. What matters reaches the user as our own message.
    for library in ("aiokafka", "kafka", "faust", "mode"):
        logging.getLogger(library).setLevel(logging.CRITICAL + 1)
    logging.getLogger("asyncio").addFilter(_is_not_from_aiokafka)


def _is_not_from_aiokafka(record: logging.LogRecord) -> bool:
    """A producer that fails leaves its error in futures of its own, which nobody awaits."""
    return not (record.exc_info and type(record.exc_info[1]).__module__ == "aiokafka.errors")


def interrupt_on_signals() -> None:
    """For a command that must stop its broker however it ends: all now do what Ctrl-C does."""
    for name in ("SIGTERM", "SIGHUP"):
        if hasattr(signal, name):
            signal.signal(getattr(signal, name), lambda *_: signal.raise_signal(signal.SIGINT))
    signal.signal(signal.SIGINT, signal.default_int_handler)


def show_error(message: str) -> None:
    print(f"Error: {without_secrets(message)}", file=sys.stderr)


def show(result: Any, as_json: bool, text: str) -> None:
    print(msgspec.json.encode(result).decode() if as_json else text)


def table(header: Sequence[str], rows: Sequence[Sequence[Any]]) -> str:
    """Aligned columns. Cells are never cut or wrapped, and cannot hold terminal escapes."""
    lines = [[_printable(cell) for cell in row] for row in (header, *rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    lines.insert(1, ["-" * width for width in widths])
    return "\n".join("  ".join(map(str.ljust, line, widths)).rstrip() for line in lines)


def _printable(cell: Any) -> str:
    text = "" if cell is None else str(cell)
    return text if text.isprintable() else repr(text)


@contextmanager
def progress(what: str) -> Iterator[Callable[[int, int], None]]:
    """Yield a function of (done, in all): a bar on a terminal, else an occasional log line."""
    if not sys.stderr.isatty():
        due_s = time.monotonic() + _PROGRESS_EVERY_S

        def note(done: int, total: int) -> None:
            nonlocal due_s
            if time.monotonic() >= due_s:
                due_s = time.monotonic() + _PROGRESS_EVERY_S
                log.info("%s: %s of %s", what, f"{done:,}", f"{total:,}")

        yield note
        return
    from rich.console import Console
    from rich.progress import Progress

    with Progress(console=Console(stderr=True), transient=True, redirect_stdout=False) as bar:
        task = bar.add_task(what, total=None)
        yield lambda done, total: bar.update(task, completed=done, total=total)


def show_epoch(epoch: "Epoch") -> None:
    log.info("Epoch %d: loss %.4f, validation %.3f", epoch.number, epoch.loss, epoch.validation)
