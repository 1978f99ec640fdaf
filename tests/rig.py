"""A stream on the real broker, with a worker that runs in the test's own process."""

import asyncio
from collections import Counter

from confluent_kafka import TopicPartition
from confluent_kafka.admin import AdminClient

from deftstream.pipeline.archive import Archive
from deftstream.pipeline.engine import ActiveModels
from deftstream.pipeline.query import query
from deftstream.pipeline.services.worker import run_worker
from deftstream.pipeline.sources import encoder_for
from deftstream.streams.kafka import Replay
from tests import plain_client
from tests.support import config_for, edge, scores_of

ORIGIN = 1_704_067_200
DAY = 86_400


class Rig:
    def __init__(self, cluster, stream, recording, model, folder):
        self.cluster, self.stream, self.recording, self.model = cluster, stream, recording, model
        self.folder, self.active_models = folder, None
        self.configure()

    def configure(self, partitions=1, sections=None, **window):
        window = {"idle_timeout": "300ms"} | window
        self.config = config_for(
            self.recording,
            stream={"name": self.stream},
            window=window,
            kafka={"partitions": partitions},
            **sections or {},
        )
        self.topics = self.config.topic_names
        self.archive = Archive(str(self.folder), self.config.axis)

    def send(self, *records, topic="edges", partition=0, **options):
        self.cluster.create_topics(self.topics, self.config.kafka.partitions)
        plain_client.send(
            self.cluster.bootstrap, getattr(self.topics, topic), records, partition, **options
        )

    def replay(self, windows=range(20)):
        self.cluster.create_topics(self.topics, self.config.kafka.partitions)
        replay = Replay(self.recording, self.config.spec, encoder_for(self.config), windows)
        asyncio.run(replay.run(self.cluster, self.topics))

    def work(self, **options):
        arguments = (
            self.config,
            self.cluster,
            str(self.folder),
            self.active_models or ActiveModels(self.model),
            asyncio.Event(),
        )
        return asyncio.run(asyncio.wait_for(run_worker(*arguments, until_idle=True, **options), 90))

    def work_during(self, scenario, **options):
        """Run the worker for as long as a coroutine, which is given the worker's task."""

        async def both():
            stop = asyncio.Event()
            arguments = (
                self.config,
                self.cluster,
                str(self.folder),
                self.active_models or ActiveModels(self.model),
                stop,
            )
            running = asyncio.create_task(run_worker(*arguments, **options))
            try:
                await asyncio.wait_for(scenario(running), 180)
            finally:
                stop.set()
                await running
            return running.result()

        return asyncio.run(both())

    async def commits(self, running, condition):
        """Wait for a commit of which `condition` holds."""
        while not ((last := self.archive.last()) and condition(last)):
            assert not running.done(), running.result()
            await asyncio.sleep(0.05)

    def read(self, name):
        return plain_client.values(self.cluster.bootstrap, getattr(self.topics, name))

    def delete_edges_before(self, offset):
        admin = AdminClient({"bootstrap.servers": self.cluster.bootstrap})
        for done in admin.delete_records([TopicPartition(self.topics.edges, 0, offset)]).values():
            done.result()

    def delete_topic(self, topic):
        admin = AdminClient({"bootstrap.servers": self.cluster.bootstrap})
        admin.delete_topics([topic])[topic].result()
        while topic in admin.list_topics(timeout=10).topics:
            pass

    def assert_scored_as_offline(self):
        expected = scores_of(self.recording, self.config, self.model).select(
            ["id", "window", "score"]
        )
        expected = Counter(tuple(row.values()) for row in expected.to_pylist())
        for scores in (self.read("scores"), query(self.archive, "FROM scores").to_pylist()):
            assert (
                Counter((each["id"], each["window"], each["score"]) for each in scores) == expected
            )


def at(*seconds):
    return [edge(str(each), ORIGIN + each) for each in seconds]
