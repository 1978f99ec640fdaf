"""Today's code opens what a release stored, goes on with its stream, and gives its answers.

`stream.py` describes the fixtures, and `make_fixtures.py` how they were made. If a test here fails,
mend the code or add a migration: the fixtures stand for what users have on their disks.

A fixture's stream has a fixed name, so it can be put on the broker only once. That is why all the
tests that need it are in this one file.
"""

import json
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
    STREAMS,
    VERSIONS,
    Stream,
    read_json,
    read_rows,
    restore_home,
    restore_stream,
)

pytestmark = pytest.mark.slow

TOLERANCE = 1e-5  # as `verify` allows for another processor's rounding
# A reason's code is stable, but its words need not be. Those of faded counts are not the release's.
REWORDED, WORDS = (
    re.compile(
        r"\w+\.(past_(pair|reverse|(in|out)_(count|new|amount|licit|illicit))"
        r"|link\.\w+\.(use|illicit)|fan_(in|out)|recent_paye[er]s_\w+|\w*src_received_week)"
    ),
    {"text", "what", "value", "typical"},
)

each_stream = pytest.mark.parametrize(
    "folder",
    STREAMS,
    ids=lambda folder: f"{folder.parent.name}-{folder.name}",
)
FIRST, SECOND = RELEASES[:2]
each_stream_without_links = pytest.mark.parametrize("folder", [FIRST / "edge", FIRST / "node"])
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
        stream = restore_stream(folder, home, cluster.bootstrap)
        if folder.name == "node":  # as if killed between Kafka's commit and the manifest
            max(home.glob("archive/shard-0/manifests/*.json")).unlink()
        return stream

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


def pinned_keys(group):
    return read_json(FIRST / "interface" / "json_keys.json")[group]


def lost_keys(group, outputs):
    pinned = pinned_keys(group)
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
    lowest_alert = min((it["score"] for it in (*expected, *today) if it.get("alert")), default=1)
    for row in expected:
        # Trees repeat their scores, so this one may be the threshold itself, give or take rounding.
        if abs(row["score"] - lowest_alert) <= TOLERANCE:
            row.pop("alert", None)
    assert differences(expected, today)[:10] == []


@each_stream
@pytest.mark.parametrize(
    "part", [*scenarios.OUTPUTS, "shadow_scores", "applied_labels", "offsets", "totals"]
)
def test_restarted_worker_does_what_the_release_did(upgraded, folder, part):
    expected = read_json(folder / "expected" / "stream.json")[part]
    today = upgraded(folder).results[part]
    if part == "offsets":  # a worker may read further topics
        today = [each for each in today if each[0] in {topic for topic, _, _ in expected}]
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


@each_stream_without_links
def test_edges_of_before_and_after_the_upgrade_have_no_links(upgraded, folder):
    assert upgraded(folder).stream.run("query", "SELECT DISTINCT links FROM edges") == [
        {"links": []}
    ]


@each_stream_without_links
def test_edges_that_were_stored_without_links_have_none(folder, tmp_path):
    stream = restore_home(folder, tmp_path / "home")
    assert stream.run("query", "SELECT DISTINCT links FROM edges") == [{"links": []}]


def test_stream_that_was_stored_without_links_refuses_them(stopped, cli):
    cli.home = stopped(FIRST / "edge").home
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


def test_trainer_and_console_go_on_and_commands_keep_their_keys(upgraded, tmp_path):
    folder = FIRST / "edge"
    stream = upgraded(folder).stream
    outputs = scenarios.outputs_with_a_broker(stream)
    # The trainer answers the one request that the release had not read, with a new model.
    [job] = outputs["trainer"]["jobs"]
    assert [each["id"] for each in job["triggers"]] == ["unread"]
    assert job["version"] == str(len(archive_answers(folder)["models"]) + 1)

    [verdict] = stream.run("query", "SELECT subject FROM actions WHERE action = 'not_fraud'")
    with stream.console() as console:
        outputs["console"] = console.printed
        assert b"Asked before the upgrade" in console.open("/models/jobs")
        # The verdict is shown with the name of the person who gave it.
        assert b">local<" in console.open(f"/alert?id={verdict['subject']}")

    outputs["worker"] = upgraded(folder).results["totals"]
    name = f"{stream.name}-2"
    outputs["replay"] = scenarios.output_of_replay(folder, tmp_path, stream.bootstrap, name)
    assert lost_keys("with a broker", outputs) == [  # it is `remedy`: see CHANGELOG.md
        f"/status: {key} is gone"
        for key in pinned_keys("with a broker")["status"]
        if ".cure" in key
    ]


def test_commands_that_need_no_broker_keep_their_keys(tmp_path):
    outputs = scenarios.outputs_without_a_broker(FIRST / "edge", tmp_path)
    assert lost_keys("without a broker", outputs) == []


@pytest.mark.long
def test_slow_commands_keep_their_keys(kafka_jars, tmp_path):
    outputs = scenarios.slow_outputs(FIRST / "edge", tmp_path)
    assert lost_keys("slow", outputs) == ["/bench: .model_cpu.triton is gone"]  # it was null


def test_stored_arrival_model_gives_the_same_scores(tmp_path):
    folder = SECOND / "edge"
    today = restore_home(folder, tmp_path / "home").score_file(folder, "deft", "--at", "arrival")
    expected = read_rows(folder / "expected" / "arrival.parquet")
    assert differences(expected, today.to_pylist())[:10] == []


def test_an_erased_account_stays_erased(stopped):
    stream = stopped(SECOND / "edge")
    erased = read_json(SECOND / "edge" / "expected" / "served.json")["erased"]
    rows = stream.run("query", "SELECT src, dst FROM edges WHERE time < '2024-01-28'")
    accounts = {account for row in rows for account in row.values()}
    assert erased not in accounts and sum(it.startswith("forgotten-") for it in accounts) == 1


def test_console_shows_what_analysts_did_to_a_case(upgraded):
    stream = upgraded(SECOND / "edge").stream
    [case] = stream.run("query", "SELECT case_id, state FROM cases WHERE owner = 'night shift'")
    with stream.console() as console:
        assert b"Noted before the upgrade" in console.open(f"/case?id={case['case_id']}")
    assert case["state"] == "escalated"


def test_server_goes_on_from_the_journal_of_one_that_was_killed(tmp_path):
    served = read_json(SECOND / "edge" / "expected" / "served.json")
    stream = restore_home(SECOND / "edge", tmp_path / "home")
    with stream.without_its_broker() as alone, alone.server() as server:
        for each in served["decided"]:
            assert server.decide(each["edge"]) == each["answer"]
        answer = server.decide(served["next"])
    assert (answer["action"], answer["rules"][0], answer["model"]) == ("block", "busy", "3")
    counts = stream.run("query", "SELECT aggregates['paid_1d'] AS n FROM decisions ORDER BY n")
    assert [each["n"] for each in counts] == list(range(1, len(served["decided"]) + 2))


def test_decisions_that_the_release_had_not_sent_reach_kafka(upgraded):
    stream = upgraded(SECOND / "edge").stream
    decided = read_json(SECOND / "edge" / "expected" / "served.json")["decided"]
    assert len(stream.messages("decisions")) < len(decided)
    with stream.server():
        pass
    sent = [json.loads(each["value"])["id"] for each in stream.messages("decisions")]
    assert sorted(sent) == sorted(each["answer"]["id"] for each in decided)
