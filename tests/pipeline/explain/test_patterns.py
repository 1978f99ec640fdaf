"""`explain` gives the transactions of the pattern that a payment completes."""

from dataclasses import replace

import pyarrow as pa
import pytest

from deftstream.pipeline.archive import Archive, with_column
from deftstream.pipeline.explain import ScoreReconstructor, explain, find_score
from deftstream.streams.records import DAY
from tests.pipeline.features.v2.streams import payments
from tests.support import config_for, stream_into


@pytest.fixture
def patterns(tmp_path, recording, model):
    """The positions of the edges in each pattern of the last one. Edges are 10 hours apart."""

    def patterns(*edges, statuses=None, ids=None):
        config = config_for(recording)
        archive = Archive(str(tmp_path / "archive"), config.axis)
        times = (config.spec.start(30) + n * DAY * 10 // 24 for n in range(len(edges)))
        timed = [(*pair, time, amount) for (pair, amount), time in zip(edges, times, strict=True)]
        stream = payments(*timed)
        if statuses:
            stream = replace(stream, edges=with_column(stream.edges, "status", pa.array(statuses)))
        if ids:
            stream = replace(stream, edges=with_column(stream.edges, "id", pa.array(ids)))
        stream_into(archive, stream, config, model, 1)
        score = find_score(archive, "edge", f"{len(edges) - 1:04}")
        found = explain(ScoreReconstructor(archive, config, lambda _: model), score).patterns
        return {each.kind: [int(edge.id) for edge in each.transactions] for each in found}

    return patterns


def test_a_chain_that_closes_a_cycle(patterns):
    edges = [("ab", 900.0), ("xb", 40.0), ("bc", 880.0), ("cy", 12.0), ("cd", 870.0), ("da", 850.0)]
    assert patterns(*edges) == {"chain": [0, 2, 4, 5], "cycle": [0, 2, 4, 5]}


def test_a_declined_receipt_is_no_part_of_a_chain(patterns):
    edges = [("ab", 900.0), ("xb", 881.0), ("bc", 880.0)]
    assert patterns(*edges, statuses=[None, "declined", None]) == {"chain": [0, 2]}


def test_nor_is_one_that_an_update_had_declined_by_then(patterns):
    edges = [("ab", 900.0), ("xb", 881.0), ("xb", 881.0), ("bc", 880.0)]
    statuses, ids = [None, "pending", "declined", None], ["0000", "0001", "0001", "0003"]
    assert patterns(*edges, statuses=statuses, ids=ids) == {"chain": [0, 3]}


def test_a_scatter_gather(patterns):
    edges = [("sa", 500.0), ("sb", 500.0), ("sx", 500.0), ("at", 20.0), ("bt", 20.0)]
    assert patterns(*edges) == {"scatter_gather": [0, 1, 3, 4]}


def test_a_bipartite_pattern(patterns):
    edges = [("ax", 5.0), ("ay", 5.0), ("az", 5.0), ("bx", 5.0), ("by", 5.0)]
    assert patterns(*edges) == {"bipartite": [0, 1, 3, 4]}


def test_a_payment_that_completes_nothing(patterns):
    assert patterns(("ab", 500.0), ("bc", 20.0)) == {}
