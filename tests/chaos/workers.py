"""`deftstream worker` and `trainer` in processes of their own, forked after the slow imports."""

import inspect
import multiprocessing
import os
import random
import re
import resource
import signal
import sys
import time
from contextlib import suppress
from threading import Thread

_FORKS = multiprocessing.get_context("forkserver")
_FORKS.set_forkserver_preload(
    [
        "deftstream.pipeline.cli",
        "deftstream.pipeline.lifecycle.registry.registry",
        "deftstream.pipeline.lifecycle.retraining.service",
        "deftstream.pipeline.services.serve.service",
        "deftstream.pipeline.services.worker.run",
        "mlflow.store.model_registry.sqlalchemy_store",
        "mlflow.store.tracking.sqlalchemy_store",
        "tests.chaos.warm",
    ]
)


def wait_for(condition, what, timeout_s=90, every_s=0.005):
    """A costly condition is asked less often, so that it leaves the CPU to what it waits for."""
    deadline = time.monotonic() + timeout_s
    while True:
        began = time.thread_time()
        if result := condition():
            return result
        assert time.monotonic() < deadline, (
            f"gave up waiting for {what() if callable(what) else what}"
        )
        time.sleep(max(every_s, min(10 * (time.thread_time() - began), 0.5)))


class Worker:
    """`trap` is (step, "before" or "after", signal): what it sends itself in a commit with scores.

    No file that it writes can grow past `file_limit` bytes, as on a disk that is full.
    """

    def __init__(self, home, environment, *arguments, command="worker", trap=None, file_limit=None):
        self.log, self._step = "", _FORKS.RawArray("c", 16)
        self._begun = _FORKS.RawArray("c", 128)
        self._step.value = b"starting"
        reading, writing = _FORKS.Pipe(duplex=False)
        command = ["deftstream", command, "--home", str(home), *arguments]
        self._process = _FORKS.Process(
            target=_work,
            args=(command, environment, writing, self._step, self._begun, trap, file_limit),
        )
        self._process.start()
        writing.close()
        self._reader = Thread(target=self._read, args=(reading,), daemon=True)
        self._reader.start()

    @property
    def pid(self):
        return self._process.pid

    @property
    def step(self):
        return self._step.value.decode()

    @property
    def alive(self):
        return self._process.is_alive()

    @property
    def is_at_work(self):
        """Whether it has the stream, as far as it knows."""
        return self.alive and self.log.rfind("Scoring shard") > self.log.rfind("Standing by")

    @property
    def sprung(self):
        return b"sprung" in self._begun.value

    def has_begun(self, step, or_ended=False):
        assert or_ended or self.alive, self.log
        return step.encode() in self._begun.value or not self.alive

    def says(self, text, times=1):
        def said():
            return self.log.count(text) >= times

        wait_for(lambda: said() or not self._reader.is_alive(), lambda: f"{text!r}:\n{self.log}")
        assert said(), self.log

    def signal(self, number):
        if self.alive:
            with suppress(ProcessLookupError):
                os.kill(self.pid, number)

    def wait(self, timeout_s=120):
        wait_for(lambda: not self.alive, lambda: f"the end of:\n{self.log}", timeout_s)
        self._reader.join(5)
        return self._process.exitcode

    def kill(self):
        self.signal(signal.SIGKILL)
        return self.wait()

    def _read(self, pipe):
        with pipe:
            while data := os.read(pipe.fileno(), 1 << 16):
                self.log += data.decode(errors="replace")


def is_a_step_of_compaction(_, path, *__):
    return bool(re.search("/(segments|commits)/", path)) and random.random() < 0.02


def _work(command, environment, output, step, begun, trap, file_limit):
    from deftstream.pipeline.archive import Archive, Store
    from deftstream.pipeline.cli import main
    from deftstream.pipeline.services.worker import Committer, Shard, shard
    from deftstream.streams.kafka import publishing

    def watch(owner, method, name, has_scores=lambda *_: False):
        original = getattr(owner, method)

        def spring(when, arguments):
            nonlocal trap
            step.value = name.encode() if when == "before" else b"between"
            if name.encode() not in begun.value:
                begun.value += name.encode()
            if file_limit and name == "fencing":  # by when the model has been fetched
                resource.setrlimit(resource.RLIMIT_FSIZE, (file_limit, file_limit))
            if trap and trap[:2] == (name, when) and has_scores(*arguments):
                number, trap = trap[2], None
                begun.value += b"sprung"
                os.kill(os.getpid(), number)

        def plain(*arguments):
            spring("before", arguments)
            result = original(*arguments)
            spring("after", arguments)
            return result

        async def awaited(*arguments):
            spring("before", arguments)
            result = await original(*arguments)
            spring("after", arguments)
            return result

        setattr(owner, method, awaited if inspect.iscoroutinefunction(original) else plain)

    watch(Committer, "fence", "fencing")
    watch(shard, "restore_shard", "recovering")
    watch(Shard, "_take", "scoring")
    watch(Shard, "_score", "scoring")
    watch(Archive, "stage", "files", lambda _, staged: "windows" in staged.tables)
    watch(publishing.BatchProducer, "publish", "sending", lambda *each: len(each[1][0].values))
    watch(
        publishing.TransactionalProducer,
        "commit",
        "transaction",
        lambda *each: b'"scores":' in each[-2],
    )
    watch(Archive, "publish", "manifest", lambda _, commit: "scores" in commit.tables)
    # Any one step of a compaction: a file of a segment, the segment itself, or a deletion.
    if trap and trap[0] == "merging":
        for method in ("move", "delete_folder"):
            watch(Store, method, "merging", is_a_step_of_compaction)

    for descriptor in (1, 2):
        os.dup2(output.fileno(), descriptor)
    for name in [name for name in os.environ if re.match("DEFTSTREAM_.*__", name)]:
        del os.environ[name]  # of whichever test started the first worker
    os.environ.update(environment)
    sys.argv = command
    main()
