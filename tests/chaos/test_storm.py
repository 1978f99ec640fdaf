"""Seeded faults of every kind, one upon another, on three brokers. `--faults` says how many."""

import random
import threading
import time
from collections import Counter
from contextlib import suppress
from http.client import HTTPException
from signal import SIGCONT, SIGKILL, SIGSTOP, SIGTERM

import pytest

from deftstream.pipeline.query import query
from deftstream.streams.kafka import durability_warnings
from tests import plain_client
from tests.chaos.quorum import GROUPS, TRANSACTIONS, Quorum, free_ports
from tests.chaos.script import SLICES_A_WINDOW
from tests.chaos.workers import wait_for
from tests.pipeline.services.serve.servers import post
from tests.rig import ORIGIN
from tests.support import edge

MOST_PAYMENTS = 20_000


class Storm:
    """A worker with a standby, a server under load, and `forget`; and the faults that hit them."""

    def __init__(self, trial, quorum, seed):
        self.trial, self.quorum, self.chance = trial, quorum, random.Random(seed)
        self.faults, self.answers, self.forgotten = Counter(), {}, []
        self.surprises, self._workers, self._forgetting = [], [], None
        [self._port] = free_ports(1)
        # Not the topic that the worker reads: no twin could get its edges at the same moments.
        self._decided = f"{trial.name}.unread"
        self._server, self._is_over = self._start_server(), threading.Event()
        self._load = threading.Thread(target=self._pay, daemon=True)
        self._load.start()

    def strike(self):
        kinds = {self._kill_worker: 40, self._freeze_worker: 10, self._stop_worker: 5}
        kinds |= {self._kill_server: 8, self._kill_forget: 12, self._lose_broker: 3}
        [fault] = self.chance.choices(list(kinds), list(kinds.values()))
        self._replace_workers()
        fault()

    def calm(self):
        """Let everything finish that was under way."""
        self.quorum.wait_until_whole()
        for process in filter(None, [*self._workers, self._forgetting]):
            process.kill()
        self._is_over.set()
        self._load.join()
        sample = self.chance.sample(sorted(self.answers), min(len(self.answers), 50))
        wait_for(lambda: self._ask(sample[0]), "the server")
        assert [self._ask(n) for n in sample] == [self.answers[n] for n in sample]
        answered = {f"pay-{n}" for n in self.answers}
        bootstrap, topics = (
            self.trial.cluster.bootstrap,
            (self.trial.topics.decisions, self._decided),
        )
        wait_for(  # a killed server may have left some in a journal that no other has reopened
            lambda: all(
                answered <= {each["id"] for each in plain_client.values(bootstrap, topic)}
                for topic in topics
            ),
            "every decision on its topics",
            every_s=1,
        )
        self._server.signal(SIGTERM)
        assert self._server.wait() == 0, self._server.log
        finishing = self.trial.start(*self.forgotten, "--yes", command="forget")
        assert finishing.wait() == 0, finishing.log

    def _replace_workers(self):
        for worker in [each for each in self._workers if not each.alive]:
            self._expect(worker, worker.wait() == -SIGKILL and worker.sprung, "compaction killed")
            self._workers.remove(worker)
        while len(self._workers) < 2:
            trap = ("merging", self.chance.choice(["before", "after"]), SIGKILL)
            self._workers.append(self.trial.start(trap=trap))

    def _busy_worker(self):
        """The worker that has the stream, at a random moment of its work on the next window."""

        def owner():
            self._replace_workers()
            return next((each for each in self._workers if each.is_at_work), None)

        worker = wait_for(owner, lambda: "\n".join(each.log for each in self._workers), 180)
        self.trial.feed(SLICES_A_WINDOW)
        step = self.chance.choice(["recovering", "scoring", "files", "transaction", "manifest"])
        deadline_s = time.monotonic() + 2  # it may have nothing to commit, or have lost the stream
        wait_for(
            lambda: worker.has_begun(step, or_ended=True) or time.monotonic() > deadline_s, step
        )
        time.sleep(self.chance.expovariate(1 / self.chance.choice([0.02, 0.1, 0.3])))
        return worker

    def _kill_worker(self):
        self._workers.remove(worker := self._busy_worker())
        self._expect(worker, worker.kill() == -SIGKILL, "worker killed")

    def _stop_worker(self):
        self._workers.remove(worker := self._busy_worker())
        worker.signal(SIGTERM)
        self._expect(worker, worker.wait() == 0 or worker.sprung, "worker stopped")

    def _freeze_worker(self):
        (worker := self._busy_worker()).signal(SIGSTOP)
        time.sleep(self.chance.uniform(0.5, 3))
        worker.signal(SIGCONT)
        self.faults["worker frozen"] += 1

    def _lose_broker(self):
        topics = self.trial.topics
        topic = self.chance.choice([topics.scores, topics.checkpoints, GROUPS, TRANSACTIONS])
        self.quorum.wait_until_whole()
        self._busy_worker()
        self.quorum.lose_leader_of(topic, frozen=self.chance.random() < 0.3)
        self.faults["coordinator lost" if topic.startswith("__") else "leader lost"] += 1

    def _kill_server(self):
        self._expect(self._server, self._server.kill() == -SIGKILL, "server killed")
        self._server = self._start_server()

    def _kill_forget(self):
        """Each run erases an account that has been scored, and what earlier runs have left."""
        if self._forgetting and (code := self._forgetting.wait()):
            self._expect(self._forgetting, code == -SIGKILL, "forget killed")
        self._forgetting = None
        if (last := self.trial.archive.last()) and last.last_scored:
            self.forgotten.append(f"ghost-{self.chance.randrange(last.last_scored)}")
            self._forgetting = self.trial.start(self.forgotten[-1], "--yes", command="forget")
            threading.Timer(self.chance.uniform(0.2, 4), self._forgetting.signal, [SIGKILL]).start()

    def _expect(self, process, ended_as_meant, fault):
        """A process that ends by itself fails the test, but only once all else has been checked."""
        if ended_as_meant:
            self.faults[fault] += 1
        else:
            self.surprises.append(process.log)
            print(process.log)

    def _start_server(self):
        settings = {"topics": {"decided": self._decided}}
        return self.trial.start("--port", str(self._port), settings=settings, command="serve")

    def _pay(self):
        while not self._is_over.wait(0.1) and len(self.answers) < MOST_PAYMENTS:
            if answer := self._ask(len(self.answers)):
                self.answers[len(self.answers)] = answer

    def _ask(self, n):
        with suppress(OSError, HTTPException):
            status, answer = post(f"127.0.0.1:{self._port}", edge(f"pay-{n}", ORIGIN + n))
            return answer if status == 200 else None


@pytest.mark.long
def test_no_score_is_lost_repeated_or_changed(trial, kafka_jars, tmp_path, request, seed):
    request.addfinalizer((quorum := Quorum(tmp_path)).stop)
    quorum.start()
    faults = request.config.getoption("faults")
    kafka = {"session_timeout": "1500ms"}
    trial = trial(slices=SLICES_A_WINDOW * faults, cluster=quorum.cluster, ghosts=True, kafka=kafka)
    own = trial.config.own_topics
    assert durability_warnings(quorum.cluster, own, trial.topics.checkpoints) == []
    storm = Storm(trial, quorum, seed)
    while storm.faults.total() < faults:
        storm.strike()
        print(f"\r{storm.faults.total():,} faults", end="", flush=True)
    storm.calm()

    scores = trial.finish()
    decided = Counter(query(trial.archive, "SELECT id FROM decisions")["id"].to_pylist())
    answered = {f"pay-{n}" for n in storm.answers}
    assert answered <= decided.keys() and set(decided.values()) == {1}
    accounts = query(trial.archive, "SELECT src FROM edges UNION SELECT src FROM scores")
    assert set(storm.forgotten).isdisjoint(accounts["src"].to_pylist())
    print(f": {dict(storm.faults)}")
    print(f"{scores:,} scores, {len(answered):,} decisions, {len(set(storm.forgotten))} erasures")
    print(f"{trial.archive.last().sequence:,} commits, in {trial.archive.segments.refresh()}")
    assert storm.surprises == []
