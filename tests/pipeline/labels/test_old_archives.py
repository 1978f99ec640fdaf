"""Windows that were archived while an edge took any label with its id are replayed that way."""

import json
from dataclasses import replace

import pytest

from deftstream.pipeline.archive import Archive
from deftstream.pipeline.checkpoints import snapshots
from deftstream.pipeline.engine import ALL_WINDOWS, history
from deftstream.pipeline.maintenance import Verifier
from deftstream.pipeline.query import query
from deftstream.streams.windowing import FOREVER, NEVER
from tests.pipeline.checkpoints.steps import fill
from tests.support import config_for, fit, reloaded, table


@pytest.mark.parametrize("snapshot_every", [5, 1_000])
def test_an_archive_of_the_old_rule_goes_on_and_verifies(
    recording, tmp_path, monkeypatch, snapshot_every
):
    monkeypatch.setattr(snapshots, "SNAPSHOT_EVERY_STEPS", snapshot_every)
    config = config_for(recording, history={"label_horizon": "5d"}, train={"epochs": 1})
    model = reloaded(fit(recording, config), config)
    # Each edge has a label from four days before it, which is about an earlier edge with its id.
    edges = recording.edges.select(["id", "time"]).to_pylist()
    stale = [("edge", it["id"], 1, it["time"] - 4 * config.spec.length) for it in edges]
    recording = replace(
        recording, labels=table("labels", ["kind", "id", "label", "known_at"], stale)
    )
    archive = Archive(str(tmp_path), config.axis)

    with monkeypatch.context() as old_rule:
        old_rule.setattr(history, "earliest_known_at", lambda *_: NEVER)
        fill(archive, config, model, recording, range(7))
    for manifest in tmp_path.glob("shard-0/manifests/*.json"):
        as_migrated = json.loads(manifest.read_text()) | {"label_dates_checked_from": FOREVER}
        manifest.write_text(json.dumps(as_migrated))

    def differences():
        verifier = Verifier(config, lambda _: model)
        list(verifier.check(archive, ALL_WINDOWS))
        return verifier.report.windows, [each.window for each in verifier.report.differences]

    assert differences() == (7, [])
    last = fill(archive, config, model, recording, range(7, 10))
    assert last.label_dates_checked_from == 7
    assert differences() == (10, [])
    applied = query(archive, "SELECT DISTINCT applied_window FROM applied_labels ORDER BY 1")
    assert applied["applied_window"].to_pylist() == [5, 6, 7]  # those of the edges of 4, 5 and 6

    # The recorded window is what makes the difference.
    manifest = max(tmp_path.glob("shard-0/manifests/*.json"))
    manifest.write_text(
        json.dumps(json.loads(manifest.read_text()) | {"label_dates_checked_from": 0})
    )
    assert differences()[1] == [5, 6, 7, 8, 9]
