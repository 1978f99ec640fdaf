"""A seeded stream for four partitions, with all that real ones bring: junk, repeats, updates."""

import json
import random
from zlib import crc32

import pyarrow.compute as pc
from confluent_kafka import Producer

from deftstream.pipeline.sources import encoder_for
from deftstream.streams.datasets import Simulation

PARTITIONS = 4
SLICES_A_WINDOW = 2
LIFE = ("pending", "completed", "reversed")


class Script:
    """Each slice is its labels, then its edges as (partition, value).

    With `ghosts`, window n has a payment by `ghost-n`, who never returns and so can be forgotten.
    """

    def __init__(self, config, seed, slices, ghosts=False):
        days = -(-slices // SLICES_A_WINDOW)
        recording = Simulation(seed, days, edges_per_day=300).record()
        chance, encoder, sent = random.Random(seed), encoder_for(config), []
        stride, start = config.spec.length // SLICES_A_WINDOW, config.spec.start(0)

        def between(kind, time, low):
            rows = getattr(recording, kind)
            chosen = (pc.field(time) >= low) & (pc.field(time) < low + stride)
            return encoder.inputs(kind, rows.filter(chosen))

        def marks(time, hold):
            return [(n, encoder.watermark(time, hold=hold)) for n in range(PARTITIONS)]

        # Held, since a pause between two slices must not count as the passing of event time.
        self.slices, stragglers, lives = [([], marks(start, True))], [], []
        for low in range(start, config.spec.start(days), stride):
            edges = between("edges", "time", low)
            edges, stragglers = edges[1:] + stragglers, edges[:1]
            sent += edges
            changed = json.loads(chance.choice(sent)) | {"amount": -1}
            edges += [chance.choice(sent), json.dumps(changed).encode(), b"{junk", None]
            # A payment's records, of which the later may overtake the earlier, or come twice.
            life = {"id": f"life-{low}", "src": "payer", "dst": "shop", "time": low / 1e6}
            lives += [life | {"amount": 100 - n, "status": each} for n, each in enumerate(LIFE)]
            chance.shuffle(lives)
            due, lives = lives[:4] + lives[:1], lives[4:] if len(lives) > 4 else lives[:2]
            edges += [json.dumps(each).encode() for each in due]
            if ghosts and low == config.spec.start(n := config.spec.index(low)):
                ghost = {"id": f"g{n}", "src": f"ghost-{n}", "dst": f"host-{n}", "time": low / 1e6}
                edges.append(json.dumps(ghost).encode())
            placed = [(crc32(value or b"") % PARTITIONS, value) for value in edges]
            labels = [*between("labels", "known_at", low), b'{"kind": "other"}']
            self.slices.append((labels, placed + marks(low + stride, True)))
        self.slices.append(([], marks(config.spec.start(days + 1), False)))
        self.edges = sum(
            value is None or b"watermark" not in value
            for _, each in self.slices
            for _, value in each
        )


class Feeder:
    def __init__(self, script, bootstrap, topics):
        self._unsent, self._topics = list(reversed(script.slices)), topics
        options = {"enable.idempotence": True, "reconnect.backoff.max.ms": 200, "log_level": 0}
        self._producer = Producer({"bootstrap.servers": bootstrap} | options)

    def feed(self, slices=None):
        """Send the next few slices, or all the rest."""
        for _ in self._unsent[:slices]:
            labels, edges = self._unsent.pop()
            self._send(self._topics.labels, [(n % PARTITIONS, v) for n, v in enumerate(labels)])
            self._send(self._topics.edges, edges)

    def _send(self, topic, placed):
        for partition, value in placed:
            self._producer.produce(topic, value, partition=partition)
        assert self._producer.flush(60) == 0
