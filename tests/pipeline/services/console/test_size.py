"""The console over ten million scores, each with a label."""

import time
from datetime import UTC, datetime
from statistics import median

import psutil
import pytest

from deftstream.pipeline.archive import Published, UserAction
from deftstream.pipeline.benchmarks import Workload
from deftstream.pipeline.services.console import open_context
from deftstream.streams.datasets import Simulation


@pytest.mark.long
def test_the_queue_stays_quick(open_console):
    recording = Simulation(days=200, edges_per_day=50_000).record()
    console = open_console(recording, Workload().model)
    del recording
    with console.context.index.transaction() as cursor:
        totals = cursor.row("SELECT sum(scores) AS scores, sum(alerts) AS alerts FROM windows")
    assert totals["scores"] == 10_000_000
    began_s, before = time.monotonic(), psutil.Process().memory_info().rss
    with open_context(console.context.home, console.context.config):
        grown_mb = (psutil.Process().memory_info().rss - before) / 1e6
        print(f"\n{totals}: read in {time.monotonic() - began_s:.1f} s, and {grown_mb:.0f} MB")

    def seconds(path, repeats=5, **arguments):
        times = []
        for _ in range(repeats):
            began_s = time.monotonic()
            console.get(path, **arguments)
            times.append(time.monotonic() - began_s)
        print(f"{path} {arguments}: {median(times):.2f} s")
        return median(times)

    alert = next(each for each in console.alerts if each["window"] == 180)
    for filters in (
        {},
        {"page": 500, "order": "amount"},
        {"by": "src", "order": "newest"},
        {"status": "open"},
        {"q": "ct-123"},
        {"account": alert["dst"]},
    ):
        assert seconds("/alerts", **filters) < 1
    [largest] = console.rows("FROM cases ORDER BY alerts DESC LIMIT 1")
    print(console.rows("SELECT count(*) AS cases, max(alerts) AS largest FROM cases"))
    for filters in ({}, {"page": 500, "order": "newest"}, {"q": alert["dst"]}):
        assert seconds("/cases", **filters) < 1
    assert seconds("/case", id=largest["case_id"]) < 1
    assert seconds("/case/flow", id=largest["case_id"]) < 5
    for only, text in (("account", alert["dst"]), ("payment", "1000")):
        assert seconds("/search/results", only=only, q=text) < 5
    assert seconds("/alert", id=alert["id"]) < 1
    assert seconds("/alert/accounts", id=alert["id"]) < 5
    for path, most_s in {"/stream/wavelets": 1, "/stream/flow": 5, "/stream/quality": 20}.items():
        assert seconds(path, 1) < most_s
    assert seconds("/alert/explanation", 1, id=alert["id"]) < 30
    label = Published(console.context.config.spec.start(200), 0, 10**8)
    verdict = UserAction(
        "1", datetime.now(UTC), "Ann", "", "fraud", alert["id"], "done", label=label
    )
    began_s = time.monotonic()
    console.context.index.add_actions([verdict])
    print(f"Showing a verdict: {(noting_s := time.monotonic() - began_s):.2f} s")
    assert noting_s < 3
