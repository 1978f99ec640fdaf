"""Windows that are past the size limit."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from deftstream.pipeline.engine import Engine, ServedModel
from deftstream.pipeline.lifecycle.evaluation import offline
from deftstream.streams.datasets import Recording
from deftstream.streams.records import columns
from deftstream.streams.windowing import Window
from tests.support import config_for, fit, scores_of


def test_each_part_is_scored_as_a_window_of_its_own_from_the_same_past(recording, model):
    config = config_for(recording)
    *earlier, window = [each for each in recording.windows(config.spec) if each.index <= 5]

    def score(edges, max_edges):
        engine = Engine(config, ServedModel(model))
        for each in earlier:
            engine.step(each)
        engine.scorer.max_edges = max_edges
        scores = engine.step(Window(5, edges, window.nodes, window.labels)).scores
        return scores["score"].to_numpy(), engine.champion.state

    scores, state = score(window.edges, 120)
    alone = [score(window.edges[start : start + 100], 1_000) for start in (0, 100, 200)]
    assert np.array_equal(scores, np.concatenate([each for each, _ in alone]))
    assert all((state[name] == value).all() for name, value in alone[-1][1].items())
    assert not np.allclose(scores, score(window.edges, 1_000)[0])


def test_summary_counts_the_parts(recording, model):
    config = config_for(recording, window={"max_edges": 299})
    assert {each.summary.parts for each in offline.score(recording, config, model)} == {2}


def test_node_in_several_parts_is_scored_once(recording):
    accounts = pc.unique(recording.edges["src"])
    labels = columns.build(
        "labels",
        kind=pa.repeat("node", len(accounts)),
        id=accounts,
        label=np.arange(len(accounts)) % 2,
        known_at=np.full(len(accounts), config_for(recording).spec.start(9)),
    )
    recording = Recording("nodes", recording.edges, labels, preset=recording.preset)
    sections = {"stream": {"task": "node"}, "train": {"epochs": 1}}
    model = fit(recording, config := config_for(recording, **sections))
    in_parts = scores_of(
        recording, config_for(recording, **sections, window={"max_edges": 70}), model
    )
    identity = ["window", "id", "time"]
    assert in_parts.select(identity) == scores_of(recording, config, model).select(identity)
