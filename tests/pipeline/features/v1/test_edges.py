import numpy as np
import pytest

from deftstream.pipeline.features import feature_set_for
from tests.support import STEPS, config_of, last_context, recording_of

CONFIG = config_of(STEPS, window={"length": 100}, history={"features": "v1"})


def last_window(edges):
    return feature_set_for(CONFIG).edge_columns(last_context(recording_of(edges), CONFIG))


def test_gaps_agree_with_a_search_of_all_edges():
    rng = np.random.default_rng(0)
    times = np.sort(rng.choice(200, 80, replace=False)).tolist()
    edges = [(str(time), *map(str, rng.integers(7, size=2)), time, None) for time in times]
    features = last_window(edges)
    matches = {
        "src_sent": lambda edge, other: other[1] == edge[1],
        "src_received": lambda edge, other: other[2] == edge[1],
        "dst_sent": lambda edge, other: other[1] == edge[2],
        "dst_received": lambda edge, other: other[2] == edge[2],
        "reverse": lambda edge, other: other[1:3] == edge[2:0:-1],
    }
    for name, match in matches.items():
        for word, sign in (("since", 1), ("until", -1)):
            gaps = [
                [sign * (e[3] - o[3]) for o in edges if match(e, o)] for e in edges if e[3] >= 100
            ]
            expected = [min((gap for gap in each if gap > 0), default=np.nan) for each in gaps]
            np.testing.assert_array_equal(features[f"{word}_{name}"], expected, f"{word}_{name}")


def test_amount_is_weighed_against_the_senders_own_past():
    features = last_window(
        [("1", "a", "b", 1, 4.0), ("2", "a", "b", 2, 14.0), ("3", "a", "c", 101, 99.0)]
    )
    assert features["amount_over_src_usual"] == pytest.approx([np.log(100 / 10)])
    assert np.isnan(features["amount_over_dst_usual"]).all()


def test_repeats_and_reciprocity_are_counted():
    pairs = ["ab", "ab", "ba", "ac", "cc"]
    features = last_window([(str(n), *pair, n, None) for n, pair in enumerate(pairs)])
    assert features["pair.edges"].tolist() == [2, 2, 1, 1, 1]
    assert features["reverse.edges"][:4].tolist() == [1, 1, 2, 0]
    assert features["self_transfer"].tolist() == [False] * 4 + [True]
