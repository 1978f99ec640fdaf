"""What the benchmarks run on: simulated payments, a model, a broker, and timed processes."""

import asyncio
import os
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, closing, contextmanager, suppress
from dataclasses import dataclass, replace
from functools import cached_property
from http.client import HTTPConnection
from itertools import count
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
import psutil
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from ...streams.datasets import Recording, Simulation
from ...streams.errors import BrokerError
from ...streams.ingest.serde import Encoder
from ...streams.kafka import Cluster, Replay
from ...streams.records import columns
from ..archive import Archive, Commit
from ..config import Config, HistorySection, Home, Settings, is_setting, merge, to_config
from ..engine import Model
from ..lifecycle.registry import Registry
from ..lifecycle.training import RecordedTrainingSource, fit_model, prepare
from ..sources import encoder_for

_NEW_ACCOUNTS_A_WINDOW = 250_000
_EDGES_PER_LABEL = 10


@dataclass(frozen=True)
class Workload:
    """The data, settings and model of a benchmark run.

    Attributes:
        scale: Multiplies every size.
        repeats: Each figure is the median of at least so many runs.
        features: The value of `history.features`.
        decides: Whether the model has an arrival model too.
    """

    scale: float = 1
    repeats: int = 3
    device: str = "auto"
    features: str = HistorySection().features
    decides: bool = False

    def scaled(self, count: int, minimum: int = 200) -> int:
        return max(round(count * self.scale), minimum)

    @property
    def settings(self) -> Settings:
        return {
            "window": {"origin": "2024-01-01T00:00:00Z"},
            "history": {"features": self.features},
            "runtime": {"device": self.device},
        }

    @cached_property
    def config(self) -> Config:
        return to_config(self.settings, "The benchmark")

    @cached_property
    def model(self) -> Model:
        """A model trained on another seed, so that about as many edges alert as are illicit."""
        recording = Simulation(seed=1, days=16, edges_per_day=self.scaled(5_000, 1_000)).record()
        training = {"train": {"split": "10/5", "epochs": 5}, "arrival": {"enabled": self.decides}}
        model = fit(recording, to_config(merge(self.settings, training), "The benchmark"))
        return replace(model, metadata=msgspec.structs.replace(model.metadata, windows=(0, 0)))

    def stream(self, windows: int, edges: int) -> Recording:
        """Windows 0 and on, each with `edges` edges and a quarter as many accounts.

        A tenth of the edges get a label, one to three windows later.
        """
        recording = Simulation(days=windows, edges_per_day=edges).record()
        labelled = np.arange(0, len(recording.labels), _EDGES_PER_LABEL)
        return replace(recording, labels=recording.labels.take(labelled))

    def payments(self, windows: int, edges: int) -> pa.Table:
        """The edges of that `stream`."""
        return self.stream(windows, edges).edges

    def account_history(self, accounts: int) -> pa.Table:
        """Edges in windows before 0, in which `accounts` accounts each pay and are paid once."""
        spec = self.config.spec
        payer = np.arange(accounts)
        windows = -(-accounts // _NEW_ACCOUNTS_A_WINDOW)
        time = np.linspace(spec.start(-windows), spec.start(0) - 1, accounts).astype(np.int64)
        ids = named("crowd-", payer)
        src = named("acct-", payer)
        dst = named("acct-", payer + 1)
        return columns.build("edges", id=ids, src=src, dst=dst, time=time, amount=payer % 100 + 1.0)

    def spread_over(self, payments: pa.Table, accounts: int) -> pa.Table:
        """Move payments onto the accounts of `account_history`, a different set in each window.

        Each window's graph keeps its shape, but its lookups are spread over the whole history.
        """
        window = self.config.spec.index(columns.array(payments, "time"))
        shuffled = np.random.default_rng(0).permutation(accounts)
        return moved_to(payments, shuffled, window * len(payments) // (window[-1] + 1))


def moved_to(payments: pa.Table, accounts: NDArray[np.int64], shift: Any = 0) -> pa.Table:
    """Give the simulator's account `n` the number `accounts[n + shift]`."""
    for end in ("src", "dst"):
        number = pc.utf8_slice_codeunits(payments[end], len("acct-")).cast(pa.int64()).to_numpy()
        moved = named("acct-", accounts.take(number + shift, mode="wrap"))
        payments = payments.set_column(payments.column_names.index(end), end, moved)
    return payments


def fit(recording: Recording, config: Config) -> Model:
    """Fit a model on a recording, without MLflow, as version 1."""
    with tempfile.TemporaryDirectory(prefix="deftstream-") as folder:
        examples = prepare(RecordedTrainingSource(recording, config.spec), config, Path(folder))
        return replace(fit_model(examples, config), version="1")


def named(prefix: str, numbers: Any) -> pa.Array:
    return pc.utf8_replace_slice(pa.array(numbers).cast(pa.string()), 0, 0, prefix)


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as free:
        return free.getsockname()[1]


_POLL_EVERY_S = 0.05
_TIMEOUT_S = 1_800
CLI = ("-m", "deftstream.pipeline.cli")


@dataclass(slots=True)
class TimedProcess:
    """A child process under measurement, and the file that its output goes to.

    Attributes:
        peak_bytes: The most resident memory that `wait_for` has seen, with that of mapped files.
        peak_unpageable_bytes: The same without those, which the system takes back as it needs.
    """

    name: str
    process: psutil.Popen
    log: Path
    peak_bytes: int = 0
    peak_unpageable_bytes: int = 0

    @property
    def cpu_s(self) -> float:
        return sum(self.process.cpu_times()[:2])

    def stop(self) -> None:
        self.process.terminate()
        self.process.wait()

    def wait_for(self, condition: Callable[[], object]) -> float:
        """Wait until `condition` holds, and return that monotonic time in seconds."""
        deadline_s = time.monotonic() + _TIMEOUT_S
        while not condition():
            has_ended = self.process.poll() is not None
            if (has_ended and not condition()) or time.monotonic() > deadline_s:
                last = "".join(self.log.read_text(errors="replace").splitlines()[-1:])
                raise BrokerError(f"The benchmark of {self.name} did not finish: {last}")
            with suppress(psutil.NoSuchProcess):
                memory = self.process.memory_info()
                unpageable = memory.rss - getattr(memory, "shared", 0)  # which only Linux tells
                self.peak_bytes = max(self.peak_bytes, memory.rss)
                self.peak_unpageable_bytes = max(self.peak_unpageable_bytes, unpageable)
            time.sleep(_POLL_EVERY_S)
        return time.monotonic()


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
        with self.worker_in(self.home_with(merged, config, workload.model)) as worker:
            yield worker

    @contextmanager
    def worker_in(self, home: Home) -> Iterator[TimedWorker]:
        """Run a worker on a home's stream. At the end it gets SIGKILL."""
        config = to_config(home.saved()[0], "The benchmark")  # without the user's environment
        archive = Archive(home.archive_uri(config), config.axis)
        with self.run_python("the worker", [*CLI, "worker", "--home", str(home.folder)]) as process:
            yield TimedWorker(process, config, archive, process.wait_for(archive.last))

    def server_in(self, home: Home) -> AbstractContextManager[tuple[TimedProcess, int]]:
        """Run `serve` on a home's stream, as `http_server` does."""
        return self.http_server(
            "the server", [*CLI, "serve", "--home", str(home.folder)], "/readyz"
        )

    @contextmanager
    def http_server(
        self, name: str, arguments: Sequence[str], probe: str, python: Path = Path(sys.executable)
    ) -> Iterator[tuple[TimedProcess, int]]:
        """Run Python with a free `--port`, and yield both once the path `probe` answers 200."""
        port = free_port()

        def answers() -> bool:
            with suppress(OSError), closing(HTTPConnection("127.0.0.1", port, 5)) as connection:
                connection.request("GET", probe)
                return connection.getresponse().status == 200
            return False

        with self.run(name, [str(python), "-P", *arguments, "--port", str(port)]) as server:
            server.wait_for(answers)
            yield server, port

    def run_python(
        self, name: str, arguments: Sequence[str]
    ) -> AbstractContextManager[TimedProcess]:
        return self.run(name, [sys.executable, "-P", *arguments])

    @contextmanager
    def run(self, name: str, command: Sequence[str]) -> Iterator[TimedProcess]:
        """Run a program without the user's settings, which might name their broker or archive."""
        environment = {key: value for key, value in os.environ.items() if not is_setting(key)}
        environment["PATH"] = os.pathsep.join(
            [str(Path(sys.executable).parent), *os.get_exec_path()]
        )
        log = self.folder / f"{next(self._numbers)}.log"
        with log.open("wb") as output:
            process = psutil.Popen(
                command,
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
