"""A broker of the benchmark's own, and the processes that are timed against it."""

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
import pyarrow as pa

from ...streams.datasets.recording import Recording
from ...streams.errors import BrokerError
from ...streams.kafka.cluster import Cluster
from ...streams.kafka.replay import Replay
from ..archive.archive import Archive
from ..archive.commit import Commit
from ..config.config import Config
from ..config.home import Home
from ..config.reading import Settings, is_setting, merge, to_config
from ..registry.registry import Registry
from ..runtime.codecs import encoder_for
from .workload import Workload

_LOOK_EVERY_S = 0.05
_PATIENCE_S = 1_800


@dataclass(slots=True)
class TimedProcess:
    name: str
    process: psutil.Popen
    log: Path
    _sampled_bytes: int = 0

    def wait_for(self, condition: Callable[[], object]) -> float:
        """Return the moment at which it held."""
        deadline_s = time.monotonic() + _PATIENCE_S
        while not condition():
            if self.process.poll() is not None or time.monotonic() > deadline_s:
                last = "".join(self.log.read_text(errors="replace").splitlines()[-1:])
                raise BrokerError(f"The benchmark of {self.name} did not finish: {last}")
            with suppress(psutil.NoSuchProcess):
                self._sampled_bytes = max(self._sampled_bytes, self.process.memory_info().rss)
            time.sleep(_LOOK_EVERY_S)
        return time.monotonic()

    @property
    def peak_bytes(self) -> int:
        """Of resident memory. Only Linux keeps the true peak; elsewhere it is the highest seen."""
        with suppress(OSError):
            status = Path(f"/proc/{self.process.pid}/status").read_text()
            return 1_024 * int(status.partition("VmHWM:")[2].split()[0])
        return self._sampled_bytes


@dataclass(frozen=True, slots=True)
class Worker:
    """`deftstream worker`, as an operator would run it."""

    contender: TimedProcess
    config: Config
    archive: Archive
    began_s: float  # at its first commit, which comes just before its first fetch

    def wait_for_window(self, window: int) -> float:
        def closed(last: Commit | None) -> bool:
            return last is not None and last.progress.first_open > window

        return self.contender.wait_for(lambda: closed(self.archive.last()))


class Harness:
    def __init__(self, workload: Workload, cluster: Cluster, folder: Path) -> None:
        self.workload, self.cluster = workload, cluster
        self._folder, self._numbers = folder, count()

    def new_stream(self, settings: Settings | None = None) -> tuple[Settings, Config]:
        """With topics and an archive of its own."""
        name = f"bench-{next(self._numbers)}"
        places = {"stream": {"name": name}, "storage": {"archive": name}}
        places["kafka"] = {"bootstrap": self.cluster.bootstrap}
        config = to_config(chosen := merge(self.workload.settings, places, settings or {}), "")
        self.cluster.create_topics(config.topic_names, config.kafka.partitions)
        return chosen, config

    def load(self, edges: pa.Table) -> str:
        """Publish edges, and the watermarks that close their windows. Return their topic."""
        (_, config), source = self.new_stream(), Recording("payments", edges)
        replay = Replay(source, config.spec, encoder_for(config), source.span(config.spec))
        asyncio.run(replay.run(self.cluster, config.topic_names))
        return config.topic_names.edges

    @contextmanager
    def worker(self, settings: Settings | None = None) -> Iterator[Worker]:
        chosen, config = self.new_stream(settings)
        home = Home(self._folder.resolve())  # one for all, since MLflow's store is slow to make
        home.write_config(chosen, replace=True)
        registry = Registry(home, config)
        with registry.run("bench", {}) as run:
            registry.promote(registry.register(run, self.workload.model, {}))
        archive = Archive(home.archive_uri(config), config.axis)
        command = ["-m", "deftstream.pipeline.cli", "worker", "--home", str(home.folder)]
        with self.python("the worker", command) as contender:
            yield Worker(contender, config, archive, contender.wait_for(archive.last))

    @contextmanager
    def python(self, name: str, arguments: Sequence[str]) -> Iterator[TimedProcess]:
        """No setting of the user's reaches it, or it might find their broker or their archive."""
        environment = {key: value for key, value in os.environ.items() if not is_setting(key)}
        with (log := self._folder / f"{next(self._numbers)}.log").open("wb") as output:
            process = psutil.Popen(
                [sys.executable, "-P", *arguments],
                cwd=self._folder,
                env=environment,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
            )
        try:
            yield TimedProcess(name, process, log)
        finally:
            with suppress(psutil.NoSuchProcess):
                process.kill()
            process.wait()
