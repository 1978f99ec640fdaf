"""The console follows the archive as a worker writes it."""

import re
import shutil
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path
from threading import Barrier

import pyarrow as pa
import pytest

from deftstream.pipeline.archive import Archive, Published, UserAction
from deftstream.pipeline.features import number
from deftstream.pipeline.query import query
from deftstream.pipeline.services.console import Index, account_activity, backend, open_context
from deftstream.streams.errors import StorageError
from deftstream.streams.records import FeatureNames
from tests.pipeline.checkpoints.steps import write
from tests.support import by_account, config_for, fit


def indexed(console, sql):
    with console.context.index.transaction() as cursor:
        return cursor.rows(sql)


def wait_for(condition):
    deadline_s = time.monotonic() + 20
    while not condition():
        assert time.monotonic() < deadline_s
        time.sleep(0.02)


@pytest.fixture(autouse=True)
def quickly(monkeypatch):
    monkeypatch.setattr(backend, "_REFRESH_EVERY_S", 0.05)


def test_it_holds_what_the_archive_holds_as_commits_come_and_expire(
    open_console, recording, eager_model
):
    console = open_console(recording, storage={"retention": "4d"})
    context, verdicts = (
        console.context,
        "SELECT id, label FROM {} WHERE label IS NOT NULL ORDER BY id",
    )
    for windows in (range(11), range(11, 20)):
        last = write(context.archive, context.config, eager_model, recording, windows)
        wait_for(lambda last=last: context.index.last.get(0) == last)
        for sql in (
            "SELECT id, reasons FROM alerts ORDER BY id",
            'SELECT "window" FROM windows ORDER BY 1',
        ):
            assert indexed(console, sql) == query(context.archive, sql).to_pylist() != []
    labelled = verdicts.format("alerts JOIN labels USING (id)")
    assert (
        indexed(console, verdicts.format("labelled_alerts"))
        == query(context.archive, labelled).to_pylist()
        != []
    )
    assert last.start > 10
    assert "Flow of money" in console.get(
        "/alert/accounts", **indexed(console, "SELECT id FROM alerts")[0]
    )


def test_it_says_when_it_is_stale_and_goes_on_once_that_is_mended(
    open_console, recording, eager_model
):
    console = open_console(recording)
    context = console.context
    write(context.archive, context.config, None, recording, range(2))
    wait_for(lambda: "2 windows wait for a first model" in console.get("/"))
    (
        manifest := Path(context.archive.store.locate("shard-0/manifests/000000000002.json"))
    ).write_text("{")
    wait_for(lambda: "may be out of date" in console.get("/") and "is damaged" in console.get("/"))
    manifest.unlink()
    wait_for(lambda: "out of date" not in console.get("/"))


def test_it_goes_back_with_an_archive_that_is_restored(
    open_console, recording, eager_model, tmp_path, monkeypatch
):
    monkeypatch.setattr(backend, "_REFRESH_EVERY_S", 3_600)
    console, sql = open_console(recording), "SELECT id FROM alerts ORDER BY id"
    context, folder = console.context, console.context.archive.store.root

    def go_on(windows):
        write(context.archive, context.config, eager_model, recording, windows)
        context.index.refresh()
        assert indexed(console, sql) == query(context.archive, sql).to_pylist() != []

    go_on(range(12))
    shutil.copytree(folder, tmp_path / "backup")
    go_on(range(12, 15))
    for windows in (range(12, 13), range(12, 16)):
        shutil.rmtree(folder)
        shutil.copytree(tmp_path / "backup", folder)
        go_on(windows)


def test_the_streams_figures_are_the_archives(open_console, recording, eager_model):
    console = open_console(recording, eager_model)
    [last] = query(
        console.context.archive,
        """SELECT count(*) AS edges, avg(alert::INT) AS rate, quantile_disc(score, 0.9) AS high
        FROM scores WHERE "window" = 19""",
    ).to_pylist()
    tiles = console.get("/stream/traffic")
    assert (
        f"{last['edges']} edges <small>from 2024-01-20" in tiles and f"{last['rate']:.2%}" in tiles
    )
    assert f"90th: {number(last['high'])}" in console.get("/stream/flow")


def test_every_verdict_keeps_its_author_however_many_came_after(
    open_console, recording, eager_model
):
    console = open_console(replace(recording, labels=recording.labels[:0]), eager_model)
    alert, context = console.alerts[0], console.context
    for n, (who, id) in enumerate([("Ann", alert["id"])] + [("Bob", "other")] * 1_100):
        label = Published(alert["time"] + 1, 0, n)
        action = UserAction(f"{n:05}", datetime.now(UTC), who, "", "fraud", id, "done", label=label)
        context.metadata_store.save_action(action)
    with open_context(context.home, context.config) as again:
        assert "by <bdi>Ann</bdi>" in replace(console, context=again).get("/alerts", q=alert["id"])


def test_an_account_that_was_cleared_can_alert_again(open_console, recording):
    accounts = by_account(recording)
    model = fit(accounts, config_for(accounts))
    console = open_console(replace(accounts, labels=accounts.labels[:0]), model)
    alerts = console.alerts
    [(id, _)] = Counter(each["id"] for each in alerts).most_common(1)
    first = next(each for each in alerts if each["id"] == id)

    def labels_after(verdict, offset):
        label = Published(first["time"] + 1, 0, offset)
        done = UserAction(verdict, datetime.now(UTC), "Ann", "", verdict, id, "done", label=label)
        console.context.index.add_actions([done])
        rows = indexed(
            console, f"SELECT label FROM labelled_alerts WHERE id = '{id}' ORDER BY time"
        )
        return [each["label"] for each in rows]

    assert labels_after("not_fraud", 0)[:2] == [0, None]
    assert labels_after("fraud", 1)[:2] == [1, 1]


def test_an_accounts_history_reaches_only_so_far(open_console, recording, eager_model, monkeypatch):
    monkeypatch.setattr(account_activity, "_MAX_BACK", (700, 1_000))
    monkeypatch.setattr(account_activity, "_MAX_AHEAD", (10**6, 2))
    console = open_console(recording, eager_model)
    alert = next(each for each in console.alerts if each["window"] == 15)
    with console.context.index.transaction() as cursor:
        found = account_activity.read_activity(
            cursor, console.context.archive, console.context.index.labels[0], alert, FeatureNames()
        )
    assert found.windows == (13, 16)
    payer = found.accounts[0]
    sql = f"""SELECT count(*) AS count, round(sum(amount), 2) AS amount FROM edges
        WHERE src = '{payer.id}' AND "window" BETWEEN 13 AND 16"""
    made = {"count": payer.totals[True]["count"], "amount": round(payer.totals[True]["amount"], 2)}
    assert [made] == query(console.context.archive, sql).to_pylist()
    assert [row["score"] for row in payer.latest if row["id"] == alert["id"]] == [alert["score"]]


def test_an_alerts_page_has_the_payments_own_features(open_console, recording):
    edges, own = recording.edges, {"features": ["row", "fee"], "categories": ["channel"]}
    for name, values in {
        "numbers": [[n + 0.25, None] for n in range(len(edges))],
        "categories": [[f"<web {n % 3}>"] for n in range(len(edges))],
    }.items():
        place = edges.column_names.index(name)
        edges = edges.set_column(place, name, pa.array(values, edges[name].type))
    recording = replace(recording, edges=edges)
    console = open_console(recording, fit(recording, config_for(recording, edges=own)), edges=own)
    n = edges["id"].to_pylist().index(id := console.alerts[-1]["id"])
    shown = re.findall(
        r"<dt>(\w+)</dt><dd>(?:<bdi.*?\">)?([^<]*)", console.get("/alert/accounts", id=id)
    )
    assert shown == [("channel", f"&lt;web {n % 3}&gt;"), ("row", f"{n}.25"), ("fee", "unknown")]


def test_every_page_of_a_stream_of_accounts(open_console, recording):
    accounts = by_account(recording)
    console = open_console(accounts, fit(accounts, config_for(accounts)))
    id = console.alerts[0]["id"]
    assert id in console.get("/", account=id) and "Transaction" not in console.get("/alerts")
    assert "Its scores" in console.get("/search/results", q=id)
    assert "Latest alert" in console.get("/cases")
    for part in ("", "/flow", "/print", "/csv"):
        assert id in console.get(f"/case{part}", id="C-1")
    for part, heading in {
        "": "Account",
        "/accounts": "History of",
        "/explanation": "Evidence",
    }.items():
        assert heading in console.get(f"/alert{part}", id=id)


def test_closing_waits_for_the_pages_that_are_reading(recording, tmp_path):
    config = config_for(recording)
    index = Index(Archive(str(tmp_path / "archive"), config.axis), config, tmp_path)
    reading = Barrier(5)

    def read():
        """Read until the index is closed. A transaction that has begun must be able to end."""
        with index.transaction() as cursor:
            reading.wait()
            for _ in range(20):
                assert cursor.row("SELECT count(*) AS n FROM range(100000)") == {"n": 100_000}
        with pytest.raises(StorageError, match="is stopping"):
            while True:
                with index.transaction() as cursor:
                    cursor.rows("FROM alerts")

    with ThreadPoolExecutor(4) as pool:
        readers = [pool.submit(read) for _ in range(4)]
        reading.wait()
        index.close()
    assert [each.exception() for each in readers] == [None] * 4
