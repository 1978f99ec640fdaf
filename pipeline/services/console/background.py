"""Work that takes minutes, such as a backtest, which a page starts and then follows."""

import logging
from collections.abc import Callable
from dataclasses import dataclass
from threading import Lock, Thread

from ....models.core import ModelError
from ....streams.errors import ConfigError, DeftstreamError, without_secrets

log = logging.getLogger(__name__)

OnProgress = Callable[[int, int], None]


@dataclass(slots=True)
class Task:
    """How some work stands. `done` is its share so far, and `error` is why it has failed."""

    description: str
    is_running: bool = True
    done: float = 0
    error: str = ""


class BackgroundWork:
    """Runs one task at a time, since each replays the archive. A restart forgets them."""

    def __init__(self) -> None:
        self._tasks: dict[str, Task] = {}
        self._lock = Lock()

    def latest(self, subject: str) -> Task | None:
        return self._tasks.get(subject)

    def start(self, subject: str, description: str, work: Callable[[OnProgress], None]) -> str:
        """Begin a task, and return a message for the user."""
        with self._lock:
            if busy := next((each for each in self._tasks.values() if each.is_running), None):
                raise ConfigError(
                    f"{busy.description} is {busy.done:.0%} done. Try again after it."
                )
            task = self._tasks[subject] = Task(description)
        Thread(target=_run, args=(task, work), name="task", daemon=True).start()
        return f"{description} has begun."


def _run(task: Task, work: Callable[[OnProgress], None]) -> None:
    def advance(done: int, total: int) -> None:
        task.done = done / max(total, 1)

    try:
        work(advance)
    except (DeftstreamError, ModelError) as error:
        task.error = without_secrets(str(error))
    except Exception:  # or its page would wait for ever
        log.exception("%s has failed", task.description)
        task.error = "The console's log has the cause."
    finally:
        task.is_running = False
