"""One stream under faults, and its twin that runs undisturbed."""

import asyncio
import json
import re
import uuid
from collections import Counter

from deftstream.pipeline.archive import ARCHIVED, Archive
from deftstream.pipeline.config import as_environment, merge
from deftstream.pipeline.engine import ActiveModels
from deftstream.pipeline.maintenance import Verifier
from deftstream.pipeline.query import query
from deftstream.pipeline.services.worker import run_worker
from tests import plain_client
from tests.chaos.script import PARTITIONS, Feeder, Script
from tests.chaos.workers import Worker

_OUTPUTS = ("scores", "revisions", "alerts", "cases", "windows", "rejected")
_VARYING = ("topic", "timings_ms")
_GHOST = re.compile(r"ghost-\d+|forgotten-\w+")


class Stream:
    def __init__(self, home, cluster, archive, settings):
        self.name, self.home, self.cluster = f"chaos-{uuid.uuid4().hex[:8]}", home, cluster
        usual = {
            "kafka": {"bootstrap": cluster.bootstrap, "session_timeout": "2s"},
            "window": {"idle_timeout": "300ms"},
            "storage": {"archive": str(archive)},
            "stream": {"name": self.name},
        }
        self.config = home.config(settings := merge(usual, settings))
        self.environment = as_environment(settings)
        self.topics, self.archive_uri = self.config.topic_names, str(archive)
        self.archive = Archive(self.archive_uri, self.config.axis)
        cluster.create_topics(self.topics, PARTITIONS)

    def read(self, topic):
        return plain_client.values(self.cluster.bootstrap, getattr(self.topics, topic))

    def everything(self):
        """What a read_committed client and a reader of the archive see."""
        rows = {f"the topic {name}": self.read(name) for name in _OUTPUTS}
        rows |= {f"the table {t}": query(self.archive, f"FROM {t}").to_pylist() for t in ARCHIVED}
        return {
            place: Counter(
                _GHOST.sub(
                    "ghost", json.dumps({k: row[k] for k in row if k not in _VARYING}, default=str)
                )
                for row in each
            )
            for place, each in rows.items()
        }


class Trial(Stream):
    """`register` makes a model the champion of a stream, and returns it."""

    def __init__(
        self, home, cluster, folder, register, seed, slices, archive=None, ghosts=False, **settings
    ):
        super().__init__(home, cluster, archive or folder / "archive", settings)
        self._twin = Stream(home, cluster, folder / "twin", settings)
        self.model, self.workers = register(self.config), []
        self.script = Script(self.config, seed, slices, ghosts)
        self.feed = Feeder(self.script, cluster.bootstrap, self.topics).feed

    def start(self, *arguments, settings=None, **faults):
        environment = self.environment | as_environment(settings or {})
        self.workers.append(Worker(self.home.folder, environment, *arguments, **faults))
        return self.workers[-1]

    def finish(self):
        """Score the rest, and check that no fault has left a trace."""
        self.feed()
        last = self.start("--until-idle")
        assert last.wait() == 0, last.log
        for each in self.workers:
            assert "Traceback" not in each.log, each.log

        twin = self._twin
        Feeder(self.script, self.cluster.bootstrap, twin.topics).feed()
        arguments = (
            twin.config,
            self.cluster,
            twin.archive_uri,
            ActiveModels(self.model),
            asyncio.Event(),
        )
        asyncio.run(run_worker(*arguments, until_idle=True))
        seen = self.everything()
        for place, expected in twin.everything().items():
            lost, added = expected - seen[place], seen[place] - expected
            assert (lost.total(), added.total()) == (0, 0), (place, [*lost][:2], [*added][:2])

        windows = self.read("windows")
        rejected = [each for each in self.read("rejected") if each["topic"] == self.topics.edges]
        repeats = sum(each["duplicates"] for each in windows)
        scores = seen["the topic scores"].total()
        updates = len(query(self.archive, "FROM updates"))
        assert scores + len(rejected) + repeats + updates == self.script.edges
        assert repeats and updates and sum(each["late"] for each in windows)

        verifier = Verifier(self.config, lambda _: self.model)
        for shard in self.archive.shards():
            list(verifier.check(shard, range(10**9)))
        assert (verifier.report.scores, verifier.report.differences) == (scores, [])
        return scores
