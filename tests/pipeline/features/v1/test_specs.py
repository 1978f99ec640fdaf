import math

import numpy as np
import pyarrow as pa
import pytest

from deftstream.pipeline.features import Glossary, category_texts, feature_set_for
from deftstream.streams.datasets import Recording
from deftstream.streams.records import DAY, columns
from tests.support import config_of, last_context, recording_of


def told(recording, config):
    """Of the last edge."""
    feature_set, context = feature_set_for(config, "v1"), last_context(recording, config)
    last = np.array([len(context.graph.src) - 1])
    [row] = feature_set.compute(context).rows("edge", last).tolist()
    [categories] = category_texts(context, last)
    features = Glossary(feature_set).features
    return {each.code: (each.description, each.format(row, categories)) for each in features}


def test_values_are_those_of_the_accounts_that_the_words_name():
    edges = [
        ("1", "mule", "shop", 0, 100.0),
        ("2", "ann", "mule", 2 * DAY - 7_200_000_000, 40.0),
        ("3", "bob", "mule", 2 * DAY, 500.0),
        ("4", "cy", "mule", 2 * DAY + 1, 700.0),
        ("5", "mule", "shop", 2 * DAY + 90_000_000, 1_234.5),
    ]
    said = told(
        recording_of(edges, [("edge", "1", 1, DAY)]), config_of(history={"half_lives": [1, 2]})
    )
    assert said["src.in_degree"] == (
        "Payments that the payer received in this window",
        "2, from 2 accounts",
    )
    assert said["dst.past_in_illicit"] == (
        "Illicit payments that the payee received earlier",
        "at least 1 over time and at least 1 lately; 100% of those labelled",
    )
    assert {code: said[code][1] for code in EXPECTED} == EXPECTED


EXPECTED = {
    "src.in_amount": "1,200.00",
    "src.since_in": "2 hours",
    "src.age": "2 days",
    "src.payers_new": "100%",
    "dst.since_out": "never",
    "dst.past_out_illicit": "none",
    "edge.amount": "1,234.50",
    "edge.amount_over_src_usual": "12.3 times",
    "edge.past_pair": "at least 1, of which at least 1 confirmed as fraud",
    "edge.gaps_src_received": "1.5 minutes before, none later in this window",
    "edge.self_transfer": "no",
}


@pytest.mark.parametrize(
    ("usual", "amount", "words"),
    [
        (0.001, 0.05, "50 times"),
        (2e6, -5e5, "0.25 times"),
        (0, 7, "7.00 against 0"),
        (None, None, "unknown"),
    ],
)
def test_an_amount_against_the_usual_is_their_ratio(usual, amount, words):
    edges = [("1", "a", "b", 0, usual), ("2", "a", "b", DAY, amount)]
    assert told(recording_of(edges), config_of())["edge.amount_over_src_usual"][1] == words


def test_a_late_edge_is_not_said_to_follow_what_it_came_before():
    features = {each.code: each for each in Glossary(feature_set_for(config_of(), "v1")).features}
    assert features["edge.gaps_src_sent"].format([-90] * 999).startswith("one 1.5 minutes after")
    assert "came late" in features["edge.position"].format([-0.5] * 999)


def test_what_is_unknown_of_the_neighbours_is_left_unsaid():
    feature = next(
        f
        for f in Glossary(feature_set_for(config_of(), "v1")).features
        if f.code == "src.payees_illicit"
    )
    row = [math.nan] * 999
    assert feature.format(row) == "unknown"
    for name, n in feature.columns.items():
        row[n] = 0.5 if ".in_" in name else row[n]
    assert feature.format(row) == "50% of those they received"


def test_an_edges_own_features_are_told_as_they_came():
    edges = columns.build(
        "edges",
        **{"id": ["1"], "src": ["a"], "dst": ["b"], "time": [0]},
        numbers=pa.array([[0.25]], pa.list_(pa.float32())),
        categories=pa.array([["web\n<b>", None]]),
    )
    config = config_of(edges={"features": ["fee"], "categories": ["channel", "card"]})
    said = told(Recording("one", edges), config)
    assert [said[f"edge.own.{name}"] for name in ("fee", "channel", "card")] == [
        ("The payment's feature fee", "0.25"),
        ("The payment's channel", r"'web\n<b>'"),
        ("The payment's card", "none"),
    ]
