import numpy as np
import pytest

from deftstream.pipeline.state import find, number, rank


@pytest.mark.parametrize(("count", "distinct"), [(0, 1), (1, 1), (900, 7), (5_000, 4_000)])
def test_numbers_agree_with_sorting(count, distinct):
    rng = np.random.default_rng(0)
    values = rng.choice(rng.integers(0, 2**64, distinct, np.uint64), count)
    ordered, first, inverse = np.unique(values, return_index=True, return_inverse=True)
    np.testing.assert_equal(rank(values), (ordered, inverse))
    places, numbers = number(values)
    np.testing.assert_equal((places, values[places][numbers]), (np.sort(first), values))


def test_find_gives_places_and_minus_one():
    assert find(np.array([30, 0, 10]), np.array([10, 5, 0, 5, 30])).tolist() == [2, -1, 1, -1, 0]
