"""Whatever is killed, and whenever, the result is that of an undisturbed run."""

import random
import re
import shutil
import time
from collections import Counter
from functools import partial
from pathlib import Path
from signal import SIGCONT, SIGKILL, SIGSTOP, SIGTERM

import psutil
import pytest

from deftstream.pipeline.archive import ARCHIVED, MANIFESTS
from deftstream.streams.kafka import Cluster
from deftstream.streams.local_kafka import LocalBroker
from tests.chaos.workers import wait_for

pytestmark = pytest.mark.slow

COMMITTED = "Committed up to window"
# "sending" ends inside the transaction, with every record on the broker but not committed.
BETWEEN_STEPS = [("manifest", "after"), ("files", "before"), ("files", "after")]
BETWEEN_STEPS += [("sending", "after"), ("transaction", "after")]


def assert_no_stray_files(trial):
    last, root = trial.archive.last(), Path(trial.archive_uri)
    trial.archive.segments.refresh()
    tables = trial.archive.files(last.retained, [*ARCHIVED, MANIFESTS]).values()
    named = {*trial.archive.manifest_files(last.retained), *last.working_files}.union(*tables)
    assert {
        str(path.relative_to(root)) for path in root.glob("shard-*/**/*") if path.is_file()
    } == named


@pytest.mark.long
def test_sigkill_at_random_moments(trial, seed):
    kills = 50
    trial, chance, steps = trial(slices=kills * 12), random.Random(seed), Counter()
    for _ in range(kills):
        trial.feed(3)
        worker = trial.start()
        # A worker mostly waits, so count from a moment at which it has begun to do something.
        after = chance.choice(["fencing", "recovering", "scoring", *["files", "transaction"] * 2])
        wait_for(partial(worker.has_begun, after), after)
        deadline = time.monotonic() + chance.expovariate(1 / chance.choice([0.02, 0.02, 0.3]))
        for _ in range(8):
            if deadline - time.monotonic() > 0.06:
                trial.feed(1)
                time.sleep(0.05)
        time.sleep(max(deadline - time.monotonic(), 0))
        assert worker.kill() == -SIGKILL, worker.log
        steps[worker.step] += 1
    print(f"\n{trial.finish():,} scores; the {kills} kills came in {dict(steps)}")
    assert_no_stray_files(trial)


def test_sigkill_between_each_two_steps_of_the_commit(trial):
    trial = trial(slices=4 * len(BETWEEN_STEPS) + 2)
    for step, when in BETWEEN_STEPS:
        worker = trial.start(trap=(step, when, SIGKILL))
        worker.says("Scoring shard")
        trial.feed(4)
        assert worker.wait() == -SIGKILL, worker.log
    trial.finish()
    assert trial.read("revisions")
    assert_no_stray_files(trial)


def test_sigterm_commits_and_exits_with_0(trial):
    trial = trial(slices=12)
    worker = trial.start()
    trial.feed(8)
    worker.says(COMMITTED)
    worker.signal(SIGTERM)
    assert worker.wait(20) == 0, worker.log
    assert f"scores {len(trial.read('scores')):,}," in worker.log
    trial.finish()


@pytest.mark.long
@pytest.mark.parametrize(
    "moment",
    [("sending", "after"), ("files", "before"), ("files", "after"), ("transaction", "after")],
    ids=" ".join,
)
def test_worker_frozen_until_a_standby_takes_over_and_then_woken(trial, moment):
    trial = trial(slices=24)
    frozen = trial.start(trap=(*moment, SIGSTOP))
    frozen.says("Scoring shard")
    standby = trial.start()
    standby.says("Standing by")
    trial.feed(6)
    wait_for(lambda: psutil.Process(frozen.pid).status() == "stopped", lambda: frozen.log)
    trial.feed(6)
    standby.says(COMMITTED)

    commits = frozen.log.count(COMMITTED)
    frozen.signal(SIGCONT)
    trial.feed(6)
    standby.says("Standing by", times=2)  # the older member gets its graph back
    trial.feed(4)
    frozen.says(COMMITTED, times=commits + 1)
    for worker in (standby, frozen):
        worker.signal(SIGTERM)
        assert worker.wait() == 0, worker.log
    trial.finish()


@pytest.mark.long
@pytest.mark.parametrize("stop", ["terminate", "kill"])
def test_broker_restart_in_the_middle_of_a_transaction(trial, tmp_path, request, stop):
    broker = LocalBroker(tmp_path / "kafka")
    request.addfinalizer(broker.stop)
    trial = trial(slices=16, cluster=Cluster(broker.start()))
    worker = trial.start(trap=("sending", "after", SIGSTOP))
    trial.feed(8)
    wait_for(lambda: psutil.Process(worker.pid).status() == "stopped", lambda: worker.log)
    getattr(broker._process(), stop)()
    wait_for(lambda: not broker.bootstrap, "the broker's end")
    worker.signal(SIGCONT)
    worker.says("Going back to the last commit", times=2)  # so its recovery has failed too
    assert broker.start() == trial.cluster.bootstrap
    trial.feed(4)
    worker.says("Committed up to window 4")
    worker.signal(SIGTERM)
    assert worker.wait() == 0, worker.log
    trial.finish()


def test_archive_that_is_full_or_unwritable_stops_the_worker_until_it_is_mended(trial):
    trial = trial(slices=12)
    trial.feed(5)
    assert trial.start("--until-idle").wait() == 0
    before, last = trial.everything(), trial.archive.last()
    trial.feed(5)

    full = trial.start(file_limit=8_000)
    assert full.wait() == 2
    assert "Error: The archive cannot be written at" in full.log
    assert "File too large" in full.log
    assert_no_stray_files(trial)

    # Permissions do not stop root, but a file where a folder belongs stops anybody.
    blocker = Path(trial.archive_uri, f"shard-0/commits/{last.sequence + 1:012}")
    shutil.rmtree(blocker, ignore_errors=True)
    blocker.touch()
    blocked = trial.start()
    assert blocked.wait() == 2
    assert f"The archive cannot be written at {blocker}" in blocked.log
    blocker.unlink()

    assert trial.everything() == before
    trial.finish()


@pytest.mark.long
def test_sigterm_while_the_broker_is_away(trial, tmp_path, request):
    broker = LocalBroker(tmp_path / "kafka")
    request.addfinalizer(broker.stop)
    trial = trial(slices=12, cluster=Cluster(broker.start()))
    worker = trial.start()
    trial.feed(6)
    worker.says("Committed up to window 1")
    broker._process().kill()
    worker.says("Kafka does not answer")
    broker.start()
    worker.says("Kafka answers again")
    broker._process().kill()
    # Its words depend on whether it was fetching, joining the group or recovering.
    since = worker.log.rindex("Kafka answers again")
    wait_for(lambda: re.search("does not answer|No Kafka broker", worker.log[since:]), "a warning")
    began = time.monotonic()
    worker.signal(SIGTERM)
    assert worker.wait() == 0, worker.log
    assert time.monotonic() - began < 30
    broker.start()
    trial.finish()
