"""What every feature set must do. A new set is tested by being added to `FEATURE_SETS`."""

import math
from dataclasses import asdict, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pytest

from deftstream.pipeline.engine import History, replay
from deftstream.pipeline.features import FEATURE_SETS, Glossary, feature_set_for
from deftstream.pipeline.state import component_kind, split
from tests.support import STEPS, aggregate, config_for, config_of, until

OWN = {
    "edges": {
        "features": ["fee", "a.b(", "out_degree", "{account}"],
        "categories": ["channel", "fee#"],
        "links": ["device", "ip.users"],
    },
    "nodes": {"features": 2, "categories": ["country"]},
}
SETTINGS = [
    {},
    OWN,
    STEPS,
    {"history": {"half_lives": [0.5]}},
    {"history": {"half_lives": [1e-5, 2.5, 1e7]}},
]

WITH_AGGREGATES = config_of(
    aggregates=[
        aggregate("payments", ["src", "dst"], "count", "", "3d"),
        aggregate("received", "dst", "sum", "amount", "1h"),
        aggregate("payees", "src", "distinct", "dst", "1d"),
    ]
).feature_set

pytestmark = pytest.mark.parametrize(
    ("id", "task"),
    [(id, task) for id in FEATURE_SETS for task in ("edge", "node")] + [(WITH_AGGREGATES, "edge")],
)


def contexts(recording, id, task):
    """From a history that has only the state that the set asks for."""
    config = config_for(recording, stream={"task": task})
    feature_set = feature_set_for(config, id)
    history = History(config.history_config, task, feature_set.state_names)
    return feature_set, list(replay(history, recording.windows(config.spec), range(8)))


def assert_same(ours, theirs):
    np.testing.assert_equal(asdict(ours), asdict(theirs))


@pytest.mark.parametrize("settings", SETTINGS)
def test_each_column_belongs_to_one_declared_feature(id, task, settings):
    feature_set = feature_set_for(config_of(settings, stream={"task": task}), id)
    names, features = feature_set.column_names, Glossary(feature_set).features
    row = names["nodes"] * (2 if task == "edge" else 1) + names["edges"]
    declared = sorted((n, name) for each in features for name, n in each.columns.items())
    assert declared == list(enumerate(row))
    assert len({each.code for each in features}) == len(features)
    assert len({each.description for each in features}) == len(features)


@pytest.mark.parametrize("settings", SETTINGS)
def test_any_value_can_be_put_into_words(id, task, settings):
    glossary = Glossary(feature_set_for(config_of(settings, stream={"task": task}), id))
    for value in (0, 1, -2.5, 1e-9, 3e38, -3e38, math.nan):
        for each in glossary.features:
            text = each.format([value] * 999)
            assert text and "nan" not in text.lower(), each.code


def test_its_state_can_be_restored_by_name(id, task):
    feature_set = feature_set_for(config_of(stream={"task": task}), id)
    assert [component_kind(name) for name in feature_set.state_names] == list(feature_set.state)


def test_a_window_and_each_of_its_parts_have_the_declared_shape(recording, id, task):
    feature_set, (*_, whole) = contexts(recording, id, task)
    names = feature_set.column_names
    for context in (whole, *(part.context for part in split(whole, 120))):
        snapshot, graph = feature_set.compute(context), context.graph
        assert snapshot.x.shape == (len(graph.keys), len(names["nodes"]))
        assert snapshot.edge_attr.shape == (len(graph.src), len(names["edges"]))
        for matrix in (snapshot.x, snapshot.edge_attr):
            assert matrix.dtype == np.float32 and not np.isinf(matrix).any()


def test_nothing_that_comes_later_changes_a_window(recording, id, task):
    feature_set, every = contexts(recording, id, task)
    _, earlier = contexts(until(recording, config_for(recording), 6), id, task)
    assert len(earlier) == 6
    # The later windows have been added to history by now, so this also shows a view that is shared.
    for ours, theirs in zip(earlier, every, strict=False):
        assert_same(feature_set.compute(ours), feature_set.compute(theirs))


def test_an_edges_own_label_is_no_part_of_its_features(recording, id, task):
    feature_set, plain = contexts(recording, id, task)
    edges = plain[5].window.edges
    labels = recording.labels.filter(pc.is_in(recording.labels["id"], edges["id"].combine_chunks()))
    at_once = labels.set_column(
        3, "known_at", pc.min_element_wise(labels["known_at"], pc.max(edges["time"]))
    )
    others = recording.labels.filter(
        pc.invert(pc.is_in(recording.labels["id"], labels["id"].combine_chunks()))
    )
    _, told = contexts(replace(recording, labels=pa.concat_tables([others, at_once])), id, task)
    assert len(told[5].window.labels) >= len(edges)
    assert_same(feature_set.compute(told[5]), feature_set.compute(plain[5]))
