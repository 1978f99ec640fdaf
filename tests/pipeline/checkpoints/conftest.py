import pytest

from deftstream.pipeline.archive import Archive
from tests.support import config_for


@pytest.fixture
def config(recording):
    return config_for(recording)


@pytest.fixture
def archive(tmp_path, config):
    return Archive(str(tmp_path / "archive"), config.axis)
