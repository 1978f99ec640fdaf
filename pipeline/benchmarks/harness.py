"""The benchmark's own broker, and the processes that are timed against it."""

import asyncio
import os
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from itertools import count
from pathlib import Path

import psutil

from ...streams.datasets.recording import Recording
from ...streams.errors import BrokerError
from ...streams.kafka.cluster import Cluster
from ...streams.kafka.replay import Replay
from ...streams.serde.encoding import Encoder
from ..archive.archive import Archive
from ..archive.commit import Commit
from ..config.config import Config
from ..config.home import Home
from ..config.reading import Settings, is_setting, merge, to_config
from ..registry.registry import Registry
from ..runtime.codecs import encoder_for
from ..scoring.model import Model
from .workload import Workload

_POLL_EVERY_S = 0.05
_TIMEOUT_S = 1_800


@dataclass(slots=True)
class TimedProcess:
    """A child process under measurement, and the file that its output goes to."""

    name: str
    process: psutil.Popen
    log: Path
    _sampled_bytes: int = 0

    def wait_for(self, condition: Callable[[], object]) -> float:
        """Wait until `condition` holds, and return that monotonic time in seconds."""
        deadline_s = time.monotonic() + _TIMEOUT_S
        while not condition():
            if self.process.poll() is not None or time.monotonic() > deadline_s:
                last = "".join(self.log.read_text(errors="replace").splitlines()[-1:])
                raise BrokerError(f"The benchmark of {self.name} did not finish: {last}")
            with suppress(psutil.NoSuchProcess):
                self._sampled_bytes = max(self._sampled_bytes, self.process.memory_info().rss)
            time.sleep(_POLL_EVERY_S)
        return time.monotonic()

    @property
    def peak_bytes(self) -> int:
        """Peak resident memory. Only Linux records it; elsewhere it is the highest sample."""
        with suppress(OSError):
            status = Path(f"/proc/{self.process.pid}/status").read_text()
            return 1_024 * int(status.partition("VmHWM:")[2].split()[0])
        return self._sampled_bytes


@dataclass(frozen=True, slots=True)
class TimedWorker:
    """A `deftstream worker` process, run as an operator would run it.

    Attributes:
        began_s: The monotonic time of its first commit, which comes just before its first fetch.
    """

    process: TimedProcess
    config: Config
    archive: Archive
    began_s: float

    def wait_for_window(self, window: int) -> float:
        """Wait until a window is committed, and return that monotonic time in seconds."""

        def closed(last: Commit | None) -> bool:
            return last is not None and last.progress.first_open > window

        return self.process.wait_for(lambda: closed(self.archive.last()))


class Harness:
    """Creates streams on the benchmark's broker, and starts the processes that read them.

    Args:
        folder: Where homes, archives and logs go.
    """

    def __init__(self, workload: Workload, cluster: Cluster, folder: Path) -> None:
        self.workload = workload
        self.cluster = cluster
        self.folder = folder
        self._numbers = count()

    def new_stream(self, settings: Settings | None = None) -> tuple[Settings, Config]:
        """Create a stream with its own topics and archive. Return its settings and its config."""
        name = f"bench-{next(self._numbers)}"
        own = {"stream": {"name": name}, "storage": {"archive": name}}
        own["kafka"] = {"bootstrap": self.cluster.bootstrap}
        merged = merge(self.workload.settings, own, settings or {})
        config = to_config(merged, place="The benchmark")
        self.cluster.create_topics(config.topic_names, config.kafka.partitions)
        return merged, config

    def publish(self, source: Recording, encoder: Encoder | None = None) -> dict[str, str]:
        """Publish a stream, and the watermarks that close its windows. Return its `[topics]`."""
        _, config = self.new_stream()
        replay = Replay(
            source, config.spec, encoder or encoder_for(config), source.span(config.spec)
        )
        asyncio.run(replay.run(self.cluster, config.topic_names))
        return {"edges": config.topic_names.edges, "labels": config.topic_names.labels}

    def home_with(self, settings: Settings, config: Config, champion: Model) -> Home:
        """The home, set up for a stream. All share one, since MLflow's store is slow to make."""
        home = Home(self.folder.resolve())
        home.write_config(settings, replace=True)
        registry = Registry(home, config)
        with registry.run("bench", {}) as run:
            registry.promote(registry.register(run, champion, {}))
        return home

    @contextmanager
    def worker(
        self, settings: Settings | None = None, workload: Workload | None = None
    ) -> Iterator[TimedWorker]:
        """Run a worker on a new stream, with the workload's model as its champion, or another's."""
        workload = workload or self.workload
        merged, config = self.new_stream(merge(workload.settings, settings or {}))
        home = self.home_with(merged, config, workload.model)
        archive = Archive(home.archive_uri(config), config.axis)
        command = ["-m", "deftstream.pipeline.cli", "worker", "--home", str(home.folder)]
        with self.run_python("the worker", command) as process:
            yield TimedWorker(process, config, archive, process.wait_for(archive.last))

    @contextmanager
    def run_python(self, name: str, arguments: Sequence[str]) -> Iterator[TimedProcess]:
        """Run Python without the user's settings, which might name their broker or archive."""
        environment = {key: value for key, value in os.environ.items() if not is_setting(key)}
        environment["PATH"] = os.pathsep.join(
            [str(Path(sys.executable).parent), *os.get_exec_path()]
        )
        log = self.folder / f"{next(self._numbers)}.log"
        with log.open("wb") as output:
            process = psutil.Popen(
                [sys.executable, "-P", *arguments],
                cwd=self.folder,
                env=environment,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
            )
        try:
            yield TimedProcess(name, process, log)
        finally:
            with suppress(psutil.NoSuchProcess):
                for each in [*process.children(recursive=True), process]:
                    each.kill()
            process.wait()
