"""All that a release's users could name is still there. Additions are allowed.

The pins that need a running stream, of metrics and of `--json`, are in `test_upgrade.py`.
"""

from pathlib import Path

import pytest

from tests.release import interface
from tests.release.interface import lost
from tests.release.stream import RELEASES, Stream, read_json

SCHEMAS = Path(__file__).parents[2] / "docs" / "schemas"  # another test keeps them current


@pytest.fixture(params=RELEASES, ids=lambda folder: folder.name)
def release(request):
    return request.param


def test_the_first_release_is_pinned():
    assert "v1" in [folder.name for folder in RELEASES]


def test_exports_keep_their_signatures_fields_and_methods(release):
    assert lost(read_json(release / "interface" / "exports.json"), interface.exports()) == []


def test_commands_keep_their_flags_and_defaults(release):
    assert lost(read_json(release / "interface" / "commands.json"), interface.commands()) == []


def test_topics_keep_their_schemas(release):
    today = {
        file.stem: interface.topic_schema(file.stem, read_json(file))
        for file in SCHEMAS.glob("*.json")
    }
    assert lost(read_json(release / "interface" / "topics.json"), today) == []


def test_settings_keep_their_names_and_defaults(release, tmp_path):
    Stream(tmp_path).run("init", "simulated")
    pinned, today = (
        interface.settings((folder / "deftstream.toml").read_text(encoding="utf-8"))
        for folder in (release, tmp_path)
    )
    del pinned["version"]  # a new file may have a newer format
    assert lost(pinned, today) == []


def test_a_config_that_sets_every_setting_opens(release, tmp_path):
    text = interface.uncommented((release / "deftstream.toml").read_text(encoding="utf-8"))
    (tmp_path / "deftstream.toml").write_text(text, encoding="utf-8")
    assert Stream(tmp_path).run("query", "SELECT count(*) AS n FROM scores") == [{"n": 0}]


@pytest.mark.parametrize(
    ("today", "losses"),
    [
        ({"a": {"default": 1, "choices": ["x", "y"], "demands": ["p"]}}, 0),
        ({"a": {"default": 1, "choices": ["z", "y", "x"], "demands": [], "more": 2}, "b": {}}, 0),
        ({"a": {"default": 2, "choices": ["x", "y"], "demands": ["p"]}}, 1),
        ({"a": {"default": 1, "choices": ["x"], "demands": ["p"]}}, 1),
        ({"a": {"default": 1, "choices": ["x", "y"], "demands": ["p", "q"]}}, 1),
        ({"a": {}}, 3),
        ({"a": None}, 1),
    ],
)
def test_the_comparison_allows_additions_and_nothing_else(today, losses):
    pinned = {"a": {"default": 1, "choices": ["x", "y"], "demands": ["p"]}}
    assert len(lost(pinned, today)) == losses
