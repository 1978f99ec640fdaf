import numpy as np

from deftstream.pipeline.state import NO_LINK, hash_id, link_keys
from deftstream.streams.records import columns

EDGES = columns.build("edges", id=["1", "2", "3"], links=[["7", "7"], ["7", None], ["8", "7"]])


def test_key_stands_for_the_name_and_the_value_and_is_no_accounts():
    keys = link_keys(EDGES, ["device", "ip"])
    assert (keys.dtype, keys.shape) == (np.uint64, (3, 2))
    assert (keys[1, 0], keys[1, 1], keys[2, 1]) == (keys[0, 0], NO_LINK, keys[0, 1])
    assert len({*keys[0], keys[2, 0], hash_id("7"), NO_LINK}) == 5


def test_slices_and_streams_without_links():
    names = ["device", "ip"]
    assert (link_keys(EDGES[1:], names) == link_keys(EDGES, names)[1:]).all()
    assert link_keys(EDGES[:0], names).shape == (0, 2)
    assert link_keys(columns.build("edges", id=["1"]), []).shape == (1, 0)
