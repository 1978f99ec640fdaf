"""The `deftstream` command, with one module for each group of subcommands.

Each subcommand imports what it needs inside its function, so that `--help` is quick.
"""

import atexit
import gc
import os
import re
import resource
import signal
import sys
from contextlib import suppress

import typer

from ...models.core import DeviceError, ModelError
from ...streams.errors import DeftstreamError
from . import (
    bench,
    inputs,
    inspection,
    maintenance,
    models,
    processes,
    retraining,
    rules,
    topics,
    training,
)
from .demo.command import demo
from .terminal import show_error, show_logs

# As Python, NumPy, Arrow, DuckDB, torch, XGBoost and the system say it. They share no exception.
_OUT_OF_MEMORY = re.compile("MemoryError|OutOfMemory|allocate memory|bad_alloc")

app = typer.Typer(
    help="Streaming fraud detection with learnable spectral wavelets on dynamic graphs.",
    epilog="Options such as --home and --json go after the command.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for command in (
    demo,
    inputs.init,
    topics.up,
    topics.down,
    training.train,
    training.evaluate,
    training.score,
    maintenance.backfill,
    topics.replay,
    inputs.sample,
    processes.worker,
    processes.serve,
    processes.webhook,
    topics.tail,
    inspection.status,
    processes.console,
    retraining.quality,
    retraining.retrain,
    processes.trainer,
    retraining.backtest,
    inspection.query,
    inspection.explain,
    maintenance.verify,
    maintenance.backup,
    maintenance.migrate,
    maintenance.rebuild,
    maintenance.forget,
    bench.bench,
):
    app.command()(command)
app.add_typer(models.models, name="models")
app.add_typer(rules.rules, name="rules")


_OBJECTS_BETWEEN_COLLECTIONS = 50_000
_OPEN_FILES_ON_MACOS = 10_240  # whose hard limit says that there is none


def _allow_open_files() -> None:
    """Raise the usual soft limit of 1,024, for history's runs and a server's connections."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    most = _OPEN_FILES_ON_MACOS if hard == resource.RLIM_INFINITY else hard
    with suppress(ValueError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, most), hard))


def run() -> None:
    """`main`, as a process of its own. It spares seconds of work on the libraries' objects.

    The garbage collector would walk through those again and again as they are imported, and the
    interpreter would take them apart one by one at the end.
    """
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    status = 1

    @atexit.register  # the first, so it runs last: after threads, and after scratch files have gone
    def leave() -> None:
        for stream in filter(None, (sys.stdout, sys.stderr)):
            with suppress(OSError, ValueError):
                stream.flush()
        os._exit(status)

    try:
        main()
        status = 0
    except SystemExit as ending:
        status = ending.code if isinstance(ending.code, int) else int(ending.code is not None)
        raise


def main() -> None:
    """Run the command line. An error that the user can mend is printed, and exits with 2."""
    # OpenMP's threads otherwise spin while they wait, and on a busy machine starve each other.
    os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")
    _allow_open_files()
    # By default SIGTERM skips all clean-up, which would leave a user's payments in scratch files.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        show_logs()
        app(prog_name="deftstream")
    except BrokenPipeError:  # as under `| head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except (DeftstreamError, ModelError, DeviceError) as error:
        show_error(str(error))
        sys.exit(2)
    except Exception as error:
        if _OUT_OF_MEMORY.search(f"{type(error).__name__}: {error}"):
            show_error(
                "The memory ran out. Give the process more, or give it less to hold: a smaller "
                "file, or a lower window.max_edges."
            )
        elif isinstance(error, OSError):
            show_error(f"{error.filename}: {error.strerror}." if error.filename else str(error))
        else:
            raise
        sys.exit(2)
