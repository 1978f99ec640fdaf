"""Logs and errors on stderr: for people or, with `DEFTSTREAM_LOG_FORMAT=json`, for collectors."""

import json
import logging
import os
import sys
import threading
from datetime import UTC, datetime

from ...streams.errors import ConfigError, without_secrets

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
