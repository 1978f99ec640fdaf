"""Cases on the topic and in the archive, through a worker's restarts."""

from collections import defaultdict

from deftstream.pipeline.archive import Archive
from deftstream.pipeline.query import query
from tests.support import by_account, config_for, fit, stream_into

PLACES = 'SELECT case_id, id, "window" FROM case_alerts ORDER BY ALL'


def test_restarts_change_no_case_and_the_topic_agrees_with_the_tables(rig, eager_model, tmp_path):
    rig.model = eager_model
    for windows in (range(12), range(12, 15), range(15, 20)):
        rig.replay(windows)
        rig.work()
    steady = Archive(str(tmp_path / "steady"), rig.config.axis)
    alerts = stream_into(steady, rig.recording, rig.config, eager_model, windows_at_once=200)
    places = query(rig.archive, PLACES).to_pylist()
    assert places == query(steady, PLACES).to_pylist() and len(places) == len(alerts)

    updates, cases = rig.read("cases"), defaultdict(set)
    merged_into = {it["case_id"]: it["merged_into"] for it in updates if it["merged_into"]}
    for update in updates:
        case_id = update["case_id"]
        while case_id in merged_into:
            case_id = merged_into[case_id]
        cases[case_id] |= set(update["added"])
    assert {(id, alert) for id in cases for alert in cases[id]} == {
        (each["case_id"], each["id"]) for each in places
    }
    merges = query(rig.archive, "SELECT case_id, merged_into FROM case_merges").to_pydict()
    assert merged_into and dict(zip(*merges.values(), strict=True)) == merged_into
    latest = {each["case_id"]: each["alerts"] for each in updates if each["case_id"] in cases}
    totals = query(rig.archive, "SELECT case_id, alerts FROM cases").to_pydict()
    assert latest == dict(zip(*totals.values(), strict=True))


def test_where_accounts_are_scored_an_accounts_alerts_stay_together(recording, tmp_path):
    accounts = by_account(recording)
    config = config_for(accounts, cases={"span": "30d"})
    archive = Archive(str(tmp_path), config.axis)
    alerts = stream_into(archive, accounts, config, fit(accounts, config))
    [found] = query(
        archive,
        """SELECT count(*) AS alerts, count(DISTINCT id) AS accounts,
            count(DISTINCT case_id) AS cases FROM case_alerts""",
    ).to_pylist()
    assert found["cases"] < found["accounts"] < found["alerts"] == len(alerts)
