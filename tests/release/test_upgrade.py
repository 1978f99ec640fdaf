"""Today's code opens what a release stored, goes on with its stream, and gives its answers.

`stream.py` describes the fixtures, and `make_fixtures.py` how they were made. If a test here fails,
mend the code or add a migration: the fixtures stand for what users have on their disks.

A fixture's stream has a fixed name, so it can be put on the broker only once. That is why all the
tests that need it are in this one file.
"""

import re
import shutil
from dataclasses import dataclass
from functools import cache

import pytest

from deftstream.streams import ScoreConsumer
from tests.release import interface, scenarios
from tests.release.interface import lost
from tests.release.stream import (
    RELEASES,
    TASKS,
    VERSIONS,
    Stream,
    browser,
    read_json,
    read_rows,
    restore_home,
    restore_stream,
)

TOLERANCE = 1e-5  # as `verify` allows for another processor's rounding
# A reason's code is stable, but its words need not be. Those of faded counts are not the release's.
REWORDED, WORDS = (
    re.compile(r"\w+\.past_(pair|reverse|(in|out)_(count|licit|illicit))"),
    {"text", "what", "value", "typical"},
)

each_stream = pytest.mark.parametrize(
    "folder",
    [release / task for release in RELEASES for task in TASKS],
    ids=lambda folder: f"{folder.parent.name}-{folder.name}",
)
each_release = pytest.mark.parametrize("release", RELEASES, ids=lambda folder: folder.name)


@dataclass(frozen=True)
class Upgraded:
    """A stream that today's worker has gone on with, and what that worker sent and served."""

    stream: Stream
    results: dict
    metrics: list


@pytest.fixture(scope="module")
def stopped(tmp_path_factory):
    """Returns a fixture's home as the release left it, for tests that only read."""
    return cache(lambda folder: restore_home(folder, tmp_path_factory.mktemp("stopped") / "home"))


@pytest.fixture(scope="module")
def upgraded(cluster, tmp_path_factory):
    """Returns a fixture's stream after a restart on today's code."""

    @cache
    def restore(folder):
        home = tmp_path_factory.mktemp("upgraded") / "home"
        return restore_stream(folder, home, cluster.bootstrap)

    @cache
    def upgrade(folder):
        return Upgraded(restore(folder), *scenarios.go_on(restore(folder), folder))

    return upgrade


def differences(expected, actual, path=""):
    """Where `actual` departs from `expected`, but for new keys and for rounding."""
    if isinstance(expected, dict) and isinstance(actual, dict):
        free = WORDS if REWORDED.fullmatch(str(expected.get("code"))) else ()
        return [
            line
            for key, value in expected.items()
            if not (key in free and isinstance(actual.get(key), str))
            for line in differences(value, actual.get(key, "missing"), f"{path}.{key}")
        ]
    if isinstance(expected, list) and isinstance(actual, list):
        if len(expected) != len(actual):
            return [f"{path}: had {len(expected)} items, has {len(actual)}"]
        pairs = enumerate(zip(expected, actual, strict=True))
        return [line for n, pair in pairs for line in differences(*pair, f"{path}[{n}]")]
    if isinstance(expected, float):
        same = actual == pytest.approx(expected, rel=TOLERANCE, abs=TOLERANCE)
    else:
        same = actual == expected
    return [] if same else [f"{path}: was {expected!r}, is {actual!r}"]


def archive_answers(folder):
    return read_json(folder / "expected" / "archive.json")


def lost_keys(release, group, outputs):
    pinned = read_json(release / "interface" / "json_keys.json")[group]
    return lost(pinned, {command: interface.json_keys(each) for command, each in outputs.items()})


@each_stream
def test_verify_passes_on_the_archive(stopped, folder):
    assert differences(archive_answers(folder)["verify"], stopped(folder).run("verify")) == []


@each_stream
def test_query_gives_every_table_unchanged(stopped, folder):
    stream, pinned = stopped(folder), read_json(folder.parent / "interface" / "tables.json")
    assert lost(pinned, interface.columns(stream, pinned)) == []
    digests = {table: stream.table_digest(table, columns) for table, columns in pinned.items()}
    assert digests == archive_answers(folder)["tables"]


@each_stream
def test_explain_gives_the_same_evidence_for_each_models_alert(stopped, folder):
    expected = archive_answers(folder)["explain"]
    today = [stopped(folder).run("explain", it["id"], "--window", it["window"]) for it in expected]
    assert differences(expected, today) == []


@each_stream
def test_quality_is_the_same(stopped, folder):
    assert differences(archive_answers(folder)["quality"], stopped(folder).run("quality")) == []


@each_stream
def test_registry_keeps_its_versions_and_can_roll_back(folder, tmp_path):
    stream, expected = restore_home(folder, tmp_path / "home"), archive_answers(folder)["models"]
    assert differences(expected, stream.run("models", "list")) == []
    # The challenger had been the champion before.
    [earlier] = [each["version"] for each in expected if each["challenger"]]
    assert stream.run("models", "rollback")["champion"] == earlier


@each_stream
@pytest.mark.parametrize("scorer", VERSIONS)
def test_stored_model_gives_the_same_scores(folder, scorer, tmp_path):
    today = restore_home(folder, tmp_path / "home").score_file(folder, scorer).to_pylist()
    expected = read_rows(folder / "expected" / f"{scorer}.parquet")
    lowest_alert = min((row["score"] for row in (*expected, *today) if row["alert"]), default=1)
    for row in expected:
        # Trees repeat their scores, so this one may be the threshold itself, give or take rounding.
        if abs(row["score"] - lowest_alert) <= TOLERANCE:
            del row["alert"]
    assert differences(expected, today)[:10] == []


@each_stream
@pytest.mark.parametrize(
    "part", [*scenarios.OUTPUTS, "shadow_scores", "applied_labels", "offsets", "totals"]
)
def test_restarted_worker_does_what_the_release_did(upgraded, folder, part):
    expected = read_json(folder / "expected" / "stream.json")[part]
    today = upgraded(folder).results[part]
    assert differences(expected, today, part)[:10] == []


@each_stream
def test_consumers_and_the_archive_get_each_new_score_once(upgraded, folder):
    stream = upgraded(folder).stream
    scores = read_json(folder / "expected" / "stream.json")["scores"]
    expected = [(each["window"], each["id"]) for each in scores]
    with ScoreConsumer(stream.bootstrap, stream=stream.name, follow=False) as consumer:
        assert sorted((each.window, each.id) for each in consumer) == expected
    archived = stream.run("query", f'FROM scores WHERE "window" >= {expected[0][0]}')
    assert sorted((each["window"], each["id"]) for each in archived) == expected


@each_stream
def test_verify_passes_across_the_upgrade(upgraded, folder):
    stream = upgraded(folder).stream
    [archived] = stream.run("query", "SELECT count(*) AS scores FROM scores")
    report = stream.run("verify")
    assert (report["scores"], report["differences"]) == (archived["scores"], [])
    assert report["scores"] > len(upgraded(folder).results["scores"])


@each_stream
def test_edges_of_before_and_after_the_upgrade_have_no_links(upgraded, folder):
    assert upgraded(folder).stream.run("query", "SELECT DISTINCT links FROM edges") == [
        {"links": []}
    ]


@each_stream
def test_edges_that_were_stored_without_links_have_none(folder, tmp_path):
    stream = restore_home(folder, tmp_path / "home")
    assert stream.run("query", "SELECT DISTINCT links FROM edges") == [{"links": []}]


@each_release
def test_stream_that_was_stored_without_links_refuses_them(stopped, release, cli):
    cli.home = stopped(release / "edge").home
    cli.setenv({"DEFTSTREAM_EDGES__LINKS": '["device"]'})
    assert "edges.links was [], and is now ['device']" in cli.refusal("verify")


@each_release
def test_worker_starts_from_the_cached_champion(upgraded, release, tmp_path):
    running, home = upgraded(release / "edge").stream, tmp_path / "home"
    restore_home(release / "edge", home)
    shutil.rmtree(home / "mlflow" / "artifacts")  # with no cache, the worker would refuse to start
    stream = Stream(home, running.name, running.bootstrap)
    totals = stream.run("worker", "--until-idle", storage__archive=running.home / "archive")
    assert totals["scores"] == 0


@each_release
def test_metrics_keep_their_names_and_labels(upgraded, release):
    today = interface.metrics(upgraded(release / "edge").metrics)
    assert lost(read_json(release / "interface" / "metrics.json"), today) == []


@each_release
def test_trainer_and_console_go_on_and_commands_keep_their_keys(upgraded, release, tmp_path):
    folder = release / "edge"
    stream = upgraded(folder).stream
    outputs = scenarios.outputs_with_a_broker(stream)
    # The trainer answers the one request that the release had not read, with a new model.
    [job] = outputs["trainer"]["jobs"]
    assert [each["id"] for each in job["triggers"]] == ["unread"]
    assert job["version"] == str(len(archive_answers(folder)["models"]) + 1)

    [verdict] = stream.run("query", "SELECT subject FROM actions WHERE action = 'not_fraud'")
    with stream.console() as outputs["console"]:
        client, url = browser(), outputs["console"]["url"].rstrip("/")
        assert b"Asked before the upgrade" in client.open(f"{url}/models/jobs").read()
        # The verdict is shown with the name of the person who gave it.
        assert b">local<" in client.open(f"{url}/alert?id={verdict['subject']}").read()

    outputs["worker"] = upgraded(folder).results["totals"]
    name = f"{stream.name}-2"
    outputs["replay"] = scenarios.output_of_replay(folder, tmp_path, stream.bootstrap, name)
    assert lost_keys(release, "with a broker", outputs) == []


@each_release
def test_commands_that_need_no_broker_keep_their_keys(release, tmp_path):
    outputs = scenarios.outputs_without_a_broker(release / "edge", tmp_path)
    assert lost_keys(release, "without a broker", outputs) == []


@pytest.mark.long
@each_release
def test_slow_commands_keep_their_keys(kafka_jars, release, tmp_path):
    assert lost_keys(release, "slow", scenarios.slow_outputs(release / "edge", tmp_path)) == []
