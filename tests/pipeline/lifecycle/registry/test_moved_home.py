import shutil

from deftstream.pipeline.config import Home
from deftstream.pipeline.lifecycle.registry import Registry
from tests.support import config_for


def register(folder, config, model):
    registry = Registry(Home(folder), config)
    with registry.run("test", {}) as run:
        return registry.register(run, model, {})


def test_a_copied_or_moved_home_has_its_own_models(tmp_path, recording, model):
    config = config_for(recording)
    first, copy, moved = (tmp_path / name for name in ("first", "a 100% copy", "moved"))
    register(first, config, model)
    shutil.copytree(first, copy)
    before = sorted(first.rglob("*"))
    assert register(copy, config, model) == "2"
    assert sorted(first.rglob("*")) == before
    shutil.rmtree(first)
    registry = Registry(Home(copy.rename(moved)), config)
    assert [registry.load(version).version for version in "12"] == ["1", "2"]
