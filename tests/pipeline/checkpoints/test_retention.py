import pyarrow.compute as pc

from deftstream.pipeline.maintenance import Verifier
from deftstream.pipeline.query import query
from tests.pipeline.checkpoints.steps import fill
from tests.support import config_for, scores_of


def test_old_windows_go_and_the_rest_still_resume_and_verify(archive, model, recording, tmp_path):
    config = config_for(recording, storage={"retention": "8d"})
    for window in range(20):
        last = fill(archive, config, model, recording, [window])
        kept = query(archive, 'SELECT "window" FROM windows ORDER BY 1')["window"].to_pylist()
        assert kept == list(range(kept[0], window + 1))
        assert min(window + 1, 8) <= len(kept) <= 10

    expected = scores_of(recording, config, model).filter(pc.field("window") >= kept[0])
    stored = query(archive, 'SELECT score FROM scores ORDER BY "window", time, id')
    assert stored["score"] == expected["score"]
    for chosen in (range(20), range(17, 20)):
        verifier = Verifier(config, lambda _: model)
        commits_read = len(list(verifier.check(archive, chosen)))
        assert verifier.report.differences == []
        assert verifier.report.windows == commits_read == len(set(kept) & set(chosen))

    shard = tmp_path / "archive/shard-0"
    assert [
        len(list((shard / each).iterdir())) for each in ("manifests", "commits", "working")
    ] == [
        len(kept),
        len(kept),
        len(set(last.working_files)),
    ]


def test_publishing_an_old_commit_again_deletes_nothing_of_later_ones(archive, model, recording):
    """As a worker does that wakes from a freeze."""
    config = config_for(recording, storage={"retention": "2d"})
    old = fill(archive, config, model, recording, range(5))
    last = fill(archive, config, model, recording, range(5, 9))
    archive.publish(old)
    assert all(map(archive.store.exists, last.working_files))
    assert len(query(archive, "FROM scores")) == 600
