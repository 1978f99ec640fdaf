from dataclasses import replace

import pytest

from deftstream.pipeline.config import Home
from deftstream.pipeline.lifecycle.registry import Registry
from deftstream.pipeline.sources import initialise
from tests import support
from tests.chaos.trial import Trial


@pytest.fixture(scope="session")
def home(recording, tmp_path_factory):
    home = Home(tmp_path_factory.mktemp("home"))
    initialise(home, recording)
    return home


@pytest.fixture
def register(home, model, two_stage_model):
    """Its model has evolving weights in both stages."""
    model = replace(model, second_stage=two_stage_model.second_stage)

    def register(config):
        registry = Registry(home, config)
        registry.promote(support.register(registry, model))
        return registry.champion()

    return register


@pytest.fixture
def seed(pytestconfig):
    return pytestconfig.getoption("chaos_seed")


@pytest.fixture
def trial(home, cluster, tmp_path, register, seed):
    """Makes a `Trial` of so many slices."""
    made = []

    def make(slices, cluster=cluster, **options):
        made.append(Trial(home, cluster, tmp_path, register, seed, slices, **options))
        return made[-1]

    yield make
    for each in made:
        for worker in each.workers:
            worker.kill()
