from dataclasses import replace

import numpy as np
import pytest

from deftstream.pipeline.engine import History, replay
from deftstream.pipeline.features import feature_set_for
from deftstream.streams.records import DAY, columns
from tests.pipeline.features.v2.streams import payments
from tests.support import config_of

CONFIG = config_of(edges={"features": ["fee"], "categories": ["channel"]})


def edge_columns(*rows, labels=(), id="v3"):
    """Rows are (payer, day, fee, channel). Returns each column by its name."""
    made = payments(*((src, "shop", day * DAY, 10.0) for src, day, *_ in rows), labels=labels)
    fields = {name: made.edges[name] for name in ("id", "src", "dst", "time", "amount")}
    own = {"numbers": [[row[2]] for row in rows], "categories": [[row[3]] for row in rows]}
    made = replace(made, edges=columns.build("edges", **fields, **own))
    features = feature_set_for(CONFIG, id)
    history = History(CONFIG.history_config, "edge", features.state_names)
    found = [
        features.compute(each).edge_attr for each in replay(history, made.windows(CONFIG.spec))
    ]
    return dict(zip(features.column_names["edges"], np.concatenate(found).T, strict=True))


@pytest.mark.parametrize(("id", "distinct"), [("v2", 16), ("v3", 102)])
def test_categories_keep_their_identity(id, distinct):
    values = ["pos", "web", *map(str, range(5_000, 5_100))]
    found = edge_columns(*((value, 0, 1.0, value) for value in values), id=id)
    codes = np.column_stack([v for name, v in found.items() if name.startswith("own.channel#")])
    assert len(np.unique(codes, axis=0)) == distinct


def test_a_number_and_a_category_are_set_against_the_payers_own_past():
    usual = [("ann", 0, 1.0, "pos"), ("ann", 0, 3.0, "pos"), ("ann", 0, None, "web")]
    found = edge_columns(*usual, ("bob", 0, 50.0, None), ("ann", 1, 14.0, "web"))
    last = {name: values[-1] for name, values in found.items()}
    assert (last["own.fee.src_usual"], last["own.fee.dst_usual"]) == pytest.approx((2, 18))
    assert last["own.fee.src_deviations"] == pytest.approx(12 / (1 + 0.2))
    assert (last["own.channel.src_share"], last["own.channel.frequency"]) == pytest.approx(
        [1 / 3] * 2
    )
    assert np.isnan(found["own.fee.src_usual"][0]) and np.isnan(found["own.channel.frequency"][3])


def test_a_values_frauds_count_from_their_labels_on_and_until_those_are_corrected():
    rows = [(str(n), 0, 1.0, "web" if n < 2 else "pos") for n in range(10)]
    labels = [(0, 1, 2 * DAY + 1), (1, 1, 2 * DAY + 1), (1, 0, 3 * DAY + 1)]
    probes = [("new", day, 1.0, "web") for day in (1, 2, 3, 4)]
    found = edge_columns(*rows, *probes, labels=labels)
    expected = np.array([0, 0, 2, 1]) * np.exp(-np.arange(1, 5) / 90)
    assert found["own.channel.illicit"][-4:] == pytest.approx(expected, rel=1e-4)
    assert found["own.channel.lift"][-2] > 1.5


def test_with_no_fields_of_the_users_own_it_is_set_2():
    v2, v3 = (feature_set_for(config_of(), id) for id in ("v2", "v3"))
    assert (v3.column_names, v3.state_names) == (v2.column_names, v2.state_names)
