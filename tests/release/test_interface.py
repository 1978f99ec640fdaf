"""All that a release's users could name is still there. Additions are allowed.

The pins that need a running stream, of metrics and of `--json`, are in `test_upgrade.py`.
"""

from pathlib import Path

import pytest

from tests.release import interface
from tests.release.interface import lost
from tests.release.stream import RELEASES, Stream, read_json
from tests.support import STEPS, config_of

SCHEMAS = Path(__file__).parents[2] / "docs" / "schemas"  # another test keeps them current

FEATURES_FLAG = "/deftstream evaluate/--features/choices: history is gone"
BENCH_PARTS = (
    "'model,stages,throughput,latency,serve,memory,large-history,age,interfaces,previews,"
    "preview-quality'"
)
# A config of format 1 keeps its meaning: see `tests/pipeline/migration/`.
HISTORY = [
    "/history/features: was 'history', is 'v3'",
    "/history/label_horizon: was '60d', is '180d'",
]
# These shaped new fits only, and are constants.
TREES = ("row_share", "feature_share", "tree_feature_share", "max_licit")
TRAIN = [
    "/train/scorer: was 'deft', is 'deft+trees'",
    "/train/weight_decay: gone",
    "/train/unroll: gone",
]
# The first release counted these in windows, so a stream of five-minute windows retrained on five
# hours. "auto" is the same number on windows of a day or more and on steps, and else as many days.
CHANGED_DEFAULTS = {
    "v1": {
        "commands": [
            FEATURES_FLAG,
            "/deftstream quality/--last/default: was '30', is 'auto'",
            "/deftstream bench/--only/default: was 'model,stages,throughput,latency,memory,"
            f"previews,preview-quality', is {BENCH_PARTS}",
        ],
        "settings": [
            "/edges/message/time_unit: was 's', is 'auto'",  # which reads any past time as before
            *HISTORY,
            *(f"/trees/{name}: gone" for name in TREES[:2]),
            *TRAIN,
            "/drift/quiet: was 10, is 'auto'",
            "/retrain/follow_up_every: was 4, is 'auto'",
            "/retrain/follow_up_for: was 30, is 'auto'",
            "/retrain/windows: was 60, is 'auto'",
            "/gate/windows: was 3, is 'auto'",
        ],
    },
    "v2": {  # see CHANGELOG.md
        "commands": [
            FEATURES_FLAG,
            "/deftstream score/--at/choices: gone",  # it takes them still, and durations too
            "/deftstream bench/--only/default: was 'model,stages,throughput,latency,serve,memory,"
            f"age,previews,preview-quality', is {BENCH_PARTS}",
            "/deftstream models upgrade: gone",
        ],
        "settings": [
            "/kafka/partitioner: was '', is 'murmur2'",
            "/kafka/compression: was '', is 'lz4'",
            "/edges/message/decimal: was '.', is 'auto'",
            *HISTORY,
            *(f"/{trees}/{name}: gone" for trees in ("trees", "arrival") for name in TREES),
            *TRAIN,
            "/serve/forward: gone",
        ],
    },
}


def changed_defaults(release, kind):
    return CHANGED_DEFAULTS.get(release.name, {}).get(kind, [])


@pytest.fixture(params=RELEASES, ids=lambda folder: folder.name)
def release(request):
    return request.param


def test_every_release_is_pinned():
    assert [folder.name for folder in RELEASES] == ["v1", "v2"]


def test_exports_keep_their_signatures_fields_and_methods(release):
    gone = lost(read_json(release / "interface" / "exports.json"), interface.exports())
    assert gone == ["/deftstream.streams/Security/methods/client_options: gone"]  # in no user doc


def test_commands_keep_their_flags_and_defaults(release):
    pinned = read_json(release / "interface" / "commands.json")
    assert lost(pinned, interface.commands()) == changed_defaults(release, "commands")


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
    assert lost(pinned, today) == changed_defaults(release, "settings")


@pytest.mark.parametrize("stream", [{}, {"window": {"length": "14d"}}, STEPS])
def test_auto_is_the_releases_default_on_windows_of_a_day_or_more_and_on_steps(release, stream):
    pinned = interface.settings((release / "deftstream.toml").read_text(encoding="utf-8"))
    then = config_of(stream, {name: pinned[name] for name in ("drift", "retrain", "gate")})
    assert config_of(stream).periods == then.periods
    assert then.periods.recent == 30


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
