"""Feeds an `Intake` as the Kafka driver does."""

import copy

import msgspec

from deftstream.streams.ingest import DecidedTopic, Intake, IntakeConfig, Progress
from deftstream.streams.ingest.serde import Decoder
from deftstream.streams.records import INPUTS, SECOND, Poll, TimeAxis
from deftstream.streams.windowing import WindowSpec
from tests.support import batch, edge

TOPICS = {"edges": "edges", "nodes": "nodes", "labels": "labels"}
MINUTES = WindowSpec(60 * SECOND, grace=10 * SECOND)


class Feed:
    """An integer stands for an edge with that time and id. The wall clock starts at `wall_s`."""

    def __init__(self, partitions=1, spec=MINUTES, unit="s", boundary=None, wall_s=10**9, **config):
        self.offsets = {
            "edges": dict.fromkeys(range(partitions), 0),
            "nodes": {0: 0},
            "labels": {0: 0},
            "decided": {0: 0},
        }
        config = {"idle_timeout_s": 10, "future_tolerance": 100} | config
        self.config = IntakeConfig(TOPICS, Decoder(TimeAxis(unit)), spec, **config)
        self.decided = DecidedTopic("decided", self.config.decoder)
        progress = Progress(copy.deepcopy(self.offsets), boundary=boundary)
        self.intake = Intake(self.config, progress, decided=self.decided)
        self.wall_s, self.windows, self.rejected = wall_s, [], []

    def poll(self, *records, topic="edges", partition=0, now_s=0, unread=()):
        records = [edge(str(each), each) if isinstance(each, int) else each for each in records]
        batches = (
            [batch(records, topic, partition, self.offsets[topic][partition])] if records else []
        )
        self.offsets[topic][partition] += len(records)
        ends = copy.deepcopy(self.offsets)
        for name, number in unread:
            ends[name][number] += 1
        wall_time = (self.wall_s + now_s) * SECOND
        self.last = Poll(batches, copy.deepcopy(self.offsets), ends, now_s, wall_time)
        windows, rejected = self.intake.take(self.last)
        self.windows += windows
        self.rejected += rejected

    def restart(self, now_s=0):
        """Keep only what a commit saves."""
        progress = msgspec.json.decode(msgspec.json.encode(self.intake.progress), type=Progress)
        before, self.intake = self.intake, Intake(self.config, progress, now_s, self.decided)
        for kind in INPUTS:
            self.intake.windower.add(kind, before.windower.open_rows(kind))

    def closed(self):
        """Each closed window's edge ids, with a star on the late ones."""
        return {
            each.index: [row["id"] + "*" * row["late"] for row in each.edges.to_pylist()]
            for each in self.windows
        }
