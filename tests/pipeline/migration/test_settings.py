"""Settings of format 1 keep their meaning, whether or not their file can be rewritten."""

import errno
import json
import shutil
from pathlib import Path

import pytest

from deftstream.pipeline.migration import migrate, open_home
from deftstream.streams.errors import ConfigError
from deftstream.streams.records import Packing
from tests.release.stream import RELEASES

FIRST, SECOND = (release / "edge" / "home" for release in RELEASES[:2])
STEPS = '[edges.message]\ntime_unit = "step"\n'
OLD = """\
version = 1  # ours

[kafka]
partitioner = ""

[labels.file]
label = "fraud"

[history]
## Chosen by the risk team.
features = "history"

[serve]
forward = true
"""


def home_with(folder, text):
    (folder / "deftstream.toml").write_text(text)
    return open_home(folder)


@pytest.fixture
def mounted(monkeypatch):
    """The config file is mounted into a container, so nothing can take its place."""

    def refuse(*_):
        raise OSError(errno.EBUSY, "Device or resource busy")

    monkeypatch.setattr(Path, "replace", refuse)


@pytest.mark.parametrize("axis", ["", STEPS])
@pytest.mark.parametrize(
    ("version", "windows"), [("version = 1", 60), ("version = 2", 180), ("", 180)]
)
def test_only_format_1_has_a_horizon_of_60(tmp_path, axis, version, windows):
    home = home_with(tmp_path, f"{version}\n{axis}")
    assert home.config().history_config.label_horizon == windows
    assert migrate(home) == (windows == 60)
    assert open_home(tmp_path).config().history_config.label_horizon == windows


def test_steps_may_be_set_in_the_environment(tmp_path, monkeypatch):
    monkeypatch.setenv("DEFTSTREAM_EDGES__MESSAGE__TIME_UNIT", "step")
    migrate(home_with(tmp_path, "version = 1"))
    assert open_home(tmp_path).config().history.label_horizon == 60


def test_a_file_keeps_its_meaning_comments_and_permissions(tmp_path, caplog):
    before = (home := home_with(tmp_path, OLD)).config()
    assert (before.history.features, before.labels.file.delay) == ("v2", "1d")
    home.config_file.chmod(0o640)
    migrate(home)
    assert open_home(tmp_path).config() == before and "serve.forward" in caplog.text
    text = home.config_file.read_text()
    assert "version = 2  # ours" in text and '## Chosen by the risk team.\nfeatures = "v2"' in text
    assert home.config_file.stat().st_mode & 0o777 == 0o640


def test_a_file_that_cannot_be_written_does_as_it_is(tmp_path, mounted):
    shutil.copytree(SECOND, home := tmp_path / "home")
    assert migrate(open_home(home)) > 20
    assert open_home(home).config().history.label_horizon == "8d"
    assert [each.read_bytes() for each in home.glob("deftstream.toml*")] == [
        (SECOND / "deftstream.toml").read_bytes()
    ]


@pytest.mark.parametrize(
    ("fixture", "packing"), [(FIRST, Packing("crc32", "gzip")), (SECOND, Packing("murmur2", "lz4"))]
)
def test_outputs_stay_packed_as_they_were(tmp_path, fixture, packing):
    shutil.copytree(fixture, home := tmp_path / "home")
    migrate(open_home(home))
    assert open_home(home).config().kafka.output_packing == packing


def test_packing_that_cannot_be_written_down_is_asked_for(tmp_path, mounted, monkeypatch):
    shutil.copytree(FIRST, home := tmp_path / "home")
    monkeypatch.setenv("DEFTSTREAM_KAFKA__COMPRESSION", "zstd")
    with pytest.raises(ConfigError, match=r'Set kafka\.partitioner = "crc32" in it'):
        migrate(open_home(home))
    monkeypatch.setenv("DEFTSTREAM_KAFKA__PARTITIONER", "murmur2")
    assert migrate(open_home(home)) > 10


def test_a_home_with_no_file_keeps_the_horizon_of_what_it_has_stored(tmp_path, monkeypatch):
    assert open_home(tmp_path).config().history.label_horizon == "180d"
    manifest = json.loads((FIRST / "archive/shard-0/manifests/000000000000.json").read_text())
    fingerprint = home_with(tmp_path, "version = 1").config().archive_fingerprint
    (tmp_path / "deftstream.toml").unlink()
    manifest |= {"fingerprint": fingerprint, "packing": {"partitioner": "murmur2"}}
    (folder := tmp_path / "elsewhere/shard-0/manifests").mkdir(parents=True)
    (folder / "000000000000.json").write_text(json.dumps(manifest))
    monkeypatch.setenv("DEFTSTREAM_STORAGE__ARCHIVE", "elsewhere")
    for files in (1, 0):
        assert open_home(tmp_path).config().history.label_horizon == "60d"
        assert migrate(open_home(tmp_path)) == files


def test_so_does_one_that_has_only_trained(tmp_path):
    shutil.copytree(FIRST / "mlflow", tmp_path / "mlflow")
    assert open_home(tmp_path).config().history.label_horizon == "60d"
