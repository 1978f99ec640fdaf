import re
from pathlib import Path
from typing import get_args

from deftstream.pipeline.engine import ActiveModels
from deftstream.pipeline.services.operations import Metrics
from deftstream.pipeline.services.serve import ServeMetrics
from deftstream.streams.records import RejectionReason
from tests.rig import DAY, ORIGIN, at

DOCS = Path(__file__).parents[4] / "docs/reference"


def test_windows_that_are_collected_and_scored_later_count_once(rig):
    def counts():
        names = ("windows", "edges", "duplicates", "scores")
        return [metrics.registry.get_sample_value(f"deftstream_{name}_total") for name in names]

    metrics, rig.active_models = Metrics(), ActiveModels()
    rig.send(*at(1, 2, 2), {"watermark": ORIGIN + DAY})
    rig.work(metrics=metrics)
    assert (counts(), metrics.health.phase) == ([1, 2, 1, 0], "collecting")
    rig.active_models = None
    rig.work(metrics=metrics)
    assert (counts(), metrics.health.phase) == ([1, 2, 1, 2], "scoring")


def test_last_commits_time_outlasts_a_recovery_but_not_the_loss_of_its_shard():
    def times():
        value = metrics.registry.get_sample_value
        return [value("deftstream_last_commit_seconds", {"shard": n}) for n in "01"]

    (metrics := Metrics()).record_assignment([0, 1])
    first, second = times()
    assert first and second
    metrics.record_assignment([0])
    assert times() == [first, None]


def test_docs_name_every_metric_and_no_other():
    documented = set(re.findall(r"`(deftstream_\w+)", (DOCS / "metrics.md").read_text()))
    assert documented == {
        family.name + ("_total" if family.type == "counter" else "")
        for metrics in (Metrics(), ServeMetrics())
        for family in metrics.registry.collect()
        if family.name.startswith("deftstream")
    }


def test_every_documented_reason_has_a_series_from_the_start():
    table = (DOCS / "records.md").read_text().partition("| Reason |")[2].partition("\n\n")[0]
    documented = re.findall(
        r"`(\w+)`", " ".join(row.split("|")[1] for row in table.splitlines()[2:])
    )
    assert sorted(documented) == sorted(get_args(RejectionReason))
    value = Metrics().registry.get_sample_value
    assert {value("deftstream_rejected_total", {"reason": each}) for each in documented} == {0}
