"""Terminal output, logs and signals.

Results go to stdout, and progress and errors to stderr. With `DEFTSTREAM_LOG_FORMAT=json`, logs are
written for collectors.
"""

import json
import logging
import os
import signal
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Any

import msgspec

from ...streams.errors import ConfigError, without_secrets
from ...streams.waiting import Interval

if TYPE_CHECKING:
    from ...models.core import Epoch
    from ..cases import Tally

log = logging.getLogger("deftstream")


class _TextFormatter(logging.Formatter):
    """Formats a record as text, with secrets masked."""

    def format(self, record: logging.LogRecord) -> str:
        return without_secrets(super().format(record))


class _JsonFormatter(logging.Formatter):
    """Formats a record as one line of JSON, with secrets masked."""

    def format(self, record: logging.LogRecord) -> str:
        line = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "logger": record.name,
            "message": without_secrets(record.getMessage()),
        }
        if record.exc_info:
            line["exception"] = without_secrets(self.formatException(record.exc_info))
        return json.dumps(line)


def wants_json() -> bool:
    return os.environ.get("DEFTSTREAM_LOG_FORMAT") == "json"


def show_logs() -> None:
    """Send the package's logs, and any crash, to stderr in the chosen format."""
    if (log_format := os.environ.get("DEFTSTREAM_LOG_FORMAT") or "text") not in ("text", "json"):
        raise ConfigError(f'DEFTSTREAM_LOG_FORMAT must be "text" or "json", not {log_format!r}.')
    handler = logging.StreamHandler()
    handler.setFormatter(
        _JsonFormatter() if wants_json() else _TextFormatter("%(asctime)s  %(message)s", "%H:%M:%S")
    )
    log.handlers = [handler]
    log.setLevel(logging.INFO)
    log.propagate = False
    # These libraries log every retry, with tracebacks. Our own messages say what matters.
    for library in ("aiokafka", "faust", "mode"):
        logging.getLogger(library).setLevel(logging.CRITICAL + 1)
    logging.getLogger("asyncio").addFilter(_is_not_from_aiokafka)
    if wants_json():  # nothing else may break into the lines: no library, and no warning
        logging.getLogger().handlers = [handler]
        logging.captureWarnings(True)
    # A traceback may quote a URI, too.
    sys.excepthook = lambda *error: log.critical("deftstream crashed.", exc_info=error)
    threading.excepthook = lambda error: log.critical("A thread died.", exc_info=error.exc_value)


def show_error(message: str) -> None:
    """Print the error that ends a command."""
    if wants_json():
        log.error("%s", message)
    else:
        print(f"Error: {without_secrets(message)}", file=sys.stderr)


def _is_not_from_aiokafka(record: logging.LogRecord) -> bool:
    """Filter out the errors that a failed producer leaves in futures that nobody awaits."""
    return not (record.exc_info and type(record.exc_info[1]).__module__ == "aiokafka.errors")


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


def describe_outcomes(outcomes: "dict[str, Tally]") -> str:
    """Such as "3 stopped at arrival (1,200.00), 5 alerted at the close (310.50), …"."""
    from ..cases import OUTCOME_WORDS

    has_money = any(each.money for each in outcomes.values())
    return ", ".join(
        f"{each.frauds:,.0f} {OUTCOME_WORDS[name]}" + f" ({each.money:,.2f})" * has_money
        for name, each in outcomes.items()
    )
