import pytest

from deftstream.models.bench.measure import PlainPygPredictor
from tests.models.networks import assert_agrees, network, windows
from tests.models.synthetic import SMALL


@pytest.mark.parametrize("memory", [False, True])
def test_the_plain_version_is_the_same_network(memory):
    made = network(SMALL, memory=memory)
    assert_agrees(PlainPygPredictor(made), made, windows(memory=memory)[:2], 1e-4)
