import re
import tomllib
from pathlib import Path

import pytest

from deftstream.pipeline.config import Config, Home, render, to_config
from deftstream.streams.errors import ConfigError
from deftstream.streams.records import SECOND
from tests.support import STEPS, aggregate, config_of


@pytest.mark.parametrize(
    "chosen",
    [
        {},
        STEPS,
        {"topics": {"edges": 'a"b\\é'}, "nodes": {"features": 3}},
        {"edges": {"categories": ["a b"], "message": {"features": {"a b": "x.y"}}}},
        {"aggregates": [aggregate("n", ["src", "dst"], "count", "", "1h")]},
    ],
)
def test_written_file_reads_back_as_it_is_and_with_every_default_uncommented(chosen):
    text = render(config := config_of(chosen), chosen)
    for variant in (text, re.sub(r"^# (\w+ = )", r"\1", text, flags=re.M)):
        assert to_config(tomllib.loads(variant), "file") == config


@pytest.mark.parametrize("chosen", [{}, STEPS])
def test_written_example_of_an_aggregate_is_valid(chosen):
    text = render(config_of(chosen), chosen).replace("##   ", "")
    assert len(to_config(tomllib.loads(text), "file").aggregate_definitions) == 1


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"window": {"lenght": "1d"}}, "no setting window.lenght. Did you mean length?"),
        ({"window": {"length": "1 fortnight"}}, "window.length: '1 fortnight' is not a duration"),
        ({"window": {"length": "0s"}}, "window.length must be more than 0"),
        ({"kafka": {"sasl": "PLAIN"}}, "sasl and username need each other"),
        ({"kafka": {"ca_file": "ca.pem"}}, "need tls = true"),
        ({"storage": {"retention": "0d"}}, "storage.retention must be more than 0"),
        ({"edges": {"message": {"features": {"fee": "a.b"}}}}, "'fee', which is in neither"),
        ({"gate": {"min_lift": float("nan")}}, "min_lift must be at least 1"),
        (
            {"retrain": {"windows": "2d"}},
            "retrain.windows must be at least 3, in windows, and is 2",
        ),
        ({"retrain": {"shadow_windows": "auto"}}, "retrain.shadow_windows: 'auto' is not a dur"),
        ({"drift": {"quiet": -1}}, "drift.quiet must be at least 0"),
        (STEPS | {"gate": {"windows": "3d"}}, "gate.windows: '3d' is not a whole number of steps"),
        ({"labels": {"mature_after": "soon"}}, "labels.mature_after: 'soon' is not a duration"),
        ({"window": {"late": "drop"}}, 'cannot be \'drop\'. The choices are: "score", "reject"'),
        ({"window": 3}, "window: Expected `object`"),
        ({"kafka": {"partitions": "four"}}, "kafka.partitions: Expected `int`"),
        ({"kafka": {"bootstrap": "http://x:1"}}, "kafka: bootstrap must look like"),
        ({"model": {"hidden": 10}}, "model: hidden (10) must be a multiple"),
        ({"train": {"split": "70"}}, "train.split: '70' is not two"),
        ({"history": {"evict_after": "1d"}}, "at least history.label_horizon"),
        ({"edges": {"message": {"timezone": "Mars/Olympus"}}}, "is no known zone"),
        ({"topics": {"scores": "deftstream.edges"}}, "a name of its own"),
        (STEPS | {"window": {"length": "1d"}}, "not a whole number of steps"),
        ({"version": 3}, "format version 3"),
    ],
)
def test_bad_setting_is_refused_by_name(settings, message):
    with pytest.raises(ConfigError, match=re.escape(message)):
        config_of(settings)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_environment_overrides_the_file(tmp_path, monkeypatch, encoding):
    home = Home(tmp_path)
    home.config_file.write_text('[window]\r\nlength = "1h"\r\ngrace = "1s"', encoding)
    monkeypatch.setenv("DEFTSTREAM_WINDOW__LENGTH", "30s")
    monkeypatch.setenv("DEFTSTREAM_STREAM__NAME", "007")
    monkeypatch.setenv("DEFTSTREAM_MODEL__SCALES", "[1, 2.5]")
    monkeypatch.setenv("DEFTSTREAM_EDGES__MESSAGE__TIME_UNIT", "ms")
    config = home.config()
    assert (config.spec.length, config.spec.grace) == (30 * SECOND, SECOND)
    assert (config.stream.name, config.model.scales, config.axis.unit) == ("007", (1, 2.5), "ms")


def test_periods_are_windows_if_whole_numbers_and_otherwise_lengths_of_time():
    retrain = {"windows": 60, "every_windows": "7d", "shadow_windows": "90m"}
    periods = config_of(window={"length": "1h"}, retrain=retrain).periods
    assert (periods.job, periods.schedule, periods.shadow) == (60, 7 * 24, 2)
    assert (periods.quiet, periods.follow_up_every, periods.gate) == (10 * 24, 4 * 24, 3 * 24)
    assert config_of(window={"length": "5m"}).periods.job == 60 * 288
    assert config_of(window={"length": "1s"}).periods.job == 60 * 1_440


def test_misspelt_variable_is_refused(tmp_path, monkeypatch):
    monkeypatch.setenv("DEFTSTREAM_KAFKA__BOOTSTRAPS", "x:1")
    with pytest.raises(ConfigError, match="DEFTSTREAM_KAFKA__BOOTSTRAPS: there is no setting"):
        Home(tmp_path).config()


def test_fingerprint_ignores_spelling_and_settings_that_change_no_feature():
    same = config_of(window={"length": "24h", "origin": 0, "grace": "5m"}, model={"hidden": 8})
    assert (
        same.fingerprint == Config().fingerprint != config_of(window={"length": "25h"}).fingerprint
    )


def test_password_in_the_file_is_refused_and_not_repeated(tmp_path):
    (tmp_path / "deftstream.toml").write_text('[kafka]\npassword = "hunter2"\n')
    with pytest.raises(ConfigError, match="DEFTSTREAM_KAFKA__PASSWORD") as caught:
        Home(tmp_path).config()
    assert "hunter2" not in str(caught.value)


@pytest.mark.parametrize(
    ("size", "expected"),
    [("4GB", 4 * 10**9), ("512MiB", 2**29), ("4 gb", 4 * 10**9), ("1.5G", 15 * 10**8)],
)
def test_history_gets_its_memory_in_bytes(size, expected):
    assert config_of({"runtime": {"memory": size}}).history_config.memory == expected


@pytest.mark.parametrize("size", ["plenty", "", 4, "4", "900kB", "-1GB", "1,5GB", "1GB 500MB"])
def test_memory_that_is_no_size_or_too_little_is_refused(size):
    with pytest.raises(ConfigError, match='memory must be a size of at least 1MB, such as "4GB"'):
        config_of({"runtime": {"memory": size}})


@pytest.mark.parametrize(("disk", "expected"), [("", "home/state"), ("~/ssd", "user/ssd")])
def test_historys_folder_is_absolute_and_is_not_written_down(tmp_path, monkeypatch, disk, expected):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path / "user"))
    (home := Home(Path("home"))).write_config({"runtime": {"disk": disk}})
    assert home.config().history_config.folder == tmp_path / expected
    assert str(tmp_path) not in home.config_file.read_text() + str(home.config().fingerprint)
    assert Config().history_config.folder is None
