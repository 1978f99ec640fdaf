import pyarrow as pa
import pyarrow.compute as pc
import pytest

from deftstream.pipeline.checkpoints import snapshots
from deftstream.pipeline.engine import Model
from deftstream.pipeline.lifecycle.training import ArchiveTrainingSource, fit_model, prepare
from deftstream.pipeline.query import query
from deftstream.streams.errors import ConfigError, StorageError
from tests.pipeline.checkpoints.steps import step
from tests.support import backfill, config_for, fit, scores_of


@pytest.mark.parametrize("snapshot_every", [5, 1_000])
def test_resuming_after_every_commit_changes_no_score(
    archive, config, model, recording, monkeypatch, tmp_path, snapshot_every
):
    monkeypatch.setattr(snapshots, "SNAPSHOT_EVERY_STEPS", snapshot_every)
    stride = config.spec.length * 2 // 5  # so that most commits are inside a window
    for start in range(config.spec.start(0), config.spec.start(12), stride):
        archive.publish(commit := step(archive, config, model, recording, start, start + stride))

    expected = scores_of(recording, config, model).filter(pc.field("window") < 12)
    stored = query(archive, 'SELECT id, score FROM scores ORDER BY "window", time, id')
    assert stored == expected.select(["id", "score"])
    assert (commit.snapshot is not None) == (snapshot_every == 5)
    working = {
        str(path.relative_to(tmp_path / "archive")) for path in tmp_path.glob("**/working/*")
    }
    assert working == set(commit.working_files)


@pytest.mark.parametrize(
    "variant", [{"layers": 2, "spectral": "static"}, {"spectral": "off", "aggregator": "gat"}]
)
def test_other_networks_resume_too(archive, recording, variant):
    config = config_for(recording, model=variant, train={"epochs": 1})
    model = fit(recording, config)
    for start, stop in ((0, 3), (3, 6)):
        archive.publish(
            step(archive, config, model, recording, *map(config.spec.start, (start, stop)))
        )
    expected = scores_of(recording, config, model).filter(pc.field("window") < 6)
    assert (
        query(archive, 'SELECT score FROM scores ORDER BY "window", time, id')["score"]
        == expected["score"]
    )


def test_another_model_under_the_same_version_starts_from_its_own_state(
    archive, config, model, recording, tmp_path
):
    wider = fit(recording, config_for(recording, model={"hidden": 24}, train={"epochs": 1}))
    for n, each in enumerate((model, wider)):
        loaded = Model.load(each.files(), "1", config)
        archive.publish(
            step(archive, config, loaded, recording, *map(config.spec.start, (n, n + 1)))
        )
    assert len(query(archive, "FROM scores")) == 600


def test_readers_see_a_commit_only_once_it_is_published(archive, config, model, recording):
    commit = step(archive, config, model, recording, 0, config.spec.start(2))
    assert len(query(archive, "FROM scores")) == 0
    archive.publish(commit)
    archive.publish(commit)
    assert len(query(archive, "FROM scores")) == 600


def test_archive_holds_every_input_and_trains_the_same_model(
    archive, config, model, recording, tmp_path
):
    backfill(archive, recording, config, model, close_all=True)
    counts = query(archive, "SELECT (SELECT count(*) FROM edges), (SELECT count(*) FROM labels)")
    assert [column[0].as_py() for column in counts] == [len(recording.edges), len(recording.labels)]
    assert query(archive, "SELECT time FROM edges").schema.types == [pa.timestamp("us", "UTC")]
    again = fit_model(
        prepare(ArchiveTrainingSource.open(archive, config), config, tmp_path), config
    )
    assert again.detector.threshold == model.detector.threshold


def test_state_is_refused_under_other_settings(archive, config, model, recording):
    backfill(archive, recording, config, model, close_all=True)
    other = config_for(recording, history={"half_lives": [2]})
    with pytest.raises(ConfigError, match=r"history.half_lives was \[1.0, 7.0, 30.0\]"):
        step(archive, other, model, recording, 0, 0)


@pytest.mark.parametrize(
    ("text", "message"), [("{", "is damaged"), ('{"v": 3}', "format version 3")]
)
def test_unreadable_manifest_is_named(archive, config, model, recording, tmp_path, text, message):
    backfill(archive, recording, config, model, close_all=True)
    [manifest] = tmp_path.glob("**/manifests/*")
    manifest.write_text(text)
    with pytest.raises(StorageError, match=f"{manifest.name}.*{message}"):
        query(archive, "FROM scores")
