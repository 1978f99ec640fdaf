import duckdb
import numpy as np
import pytest

from deftstream.streams.datasets import CardRings, open_source
from deftstream.streams.records import DAY
from tests.support import config_of


@pytest.fixture(scope="module")
def sql():
    recording, database = open_source("card-rings"), duckdb.connect()
    assert config_of(recording.preset).edge_features.links == ("device", "ip")
    database.register("edges", recording.edges)
    database.register("labels", recording.labels)
    database.execute(
        "CREATE TABLE payments AS SELECT *, links[1] AS device, links[2] AS ip "
        "FROM edges JOIN labels USING (id)"
    )
    return lambda query: database.sql(query).fetchall()


def test_seed_decides_the_stream():
    first, again, other = (CardRings(seed, 6, 300).record() for seed in (1, 1, 2))
    assert (first.edges, first.labels) == (again.edges, again.labels)
    assert first.edges != other.edges


def test_ring_is_a_dozen_cards_on_one_device_within_two_days_labelled_after_a_week(sql):
    rings = f"""SELECT DISTINCT count(*), count(DISTINCT src), max(time) - min(time) < {2 * DAY}
        FROM payments GROUP BY device HAVING max(label) = 1"""
    assert sql(rings) == [(12, 12, True)]
    assert sql("SELECT DISTINCT known_at - time FROM payments") == [(7 * DAY,)]
    assert 0.005 < sql("SELECT avg(label) FROM payments")[0][0] < 0.01


def test_honest_cards_share_devices_and_addresses_too(sql):
    def cards_of_each(link):
        query = f"SELECT count(DISTINCT src) FROM payments WHERE label = 0 GROUP BY {link}"
        return np.array(sql(query)).ravel()

    devices = cards_of_each("device")
    assert np.count_nonzero((devices > 1) & (devices < 6)) > 1_000
    assert np.count_nonzero(devices > 100) == 8
    assert np.count_nonzero(cards_of_each("ip") > 1_000) >= 3


@pytest.mark.parametrize(
    "value",
    [
        "ln(amount)",
        f"time % {DAY}",
        "count(*) OVER (PARTITION BY src)",
        "count(*) OVER (PARTITION BY dst)",
        "count(*) OVER (PARTITION BY ip)",
        "count(*) OVER (PARTITION BY src, ip)",
        "count(*) OVER (PARTITION BY src, dst)",
    ],
)
def test_ring_payments_are_otherwise_ordinary(sql, value):
    groups = f"""SELECT avg(x), stddev(x) / sqrt(count(*))
        FROM (SELECT {value} AS x, label FROM payments) GROUP BY label ORDER BY label"""
    (honest, _), (ring, error) = sql(groups)
    assert abs(ring - honest) < 4 * error
