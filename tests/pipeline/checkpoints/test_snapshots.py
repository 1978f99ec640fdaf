"""A large history is saved over several commits, while it goes on changing."""

from threading import Event

import pyarrow.compute as pc
import pytest

from deftstream.pipeline.checkpoints import CheckpointedEngine, PendingCommit, snapshots
from deftstream.pipeline.engine import ServedModel
from deftstream.pipeline.query import query
from deftstream.streams.errors import StorageError
from deftstream.streams.ingest import Progress
from deftstream.streams.windowing import Windower
from tests.pipeline.checkpoints.steps import fill
from tests.support import scores_of


@pytest.fixture
def slow_disk(monkeypatch):
    """A snapshot begins in the third commit. Its last file waits for the event."""
    save_run, done = snapshots.save_run, Event()

    def slowly(store, run, file, folder):
        assert "ledger" not in file or done.wait(60)
        save_run(store, run, file, folder)

    monkeypatch.setattr(snapshots, "save_run", slowly)
    monkeypatch.setattr(snapshots, "SMALL_HISTORY", 0)
    monkeypatch.setattr(snapshots, "SNAPSHOT_EVERY_STEPS", 6)
    yield done
    done.set()


class Stream:
    def __init__(self, archive, config, model, recording):
        self.checkpointed, self._windows = (
            CheckpointedEngine(archive, config, ServedModel(model)),
            recording.windows(config.spec),
        )
        self._archive, self._windower = archive, Windower(config.spec)

    def commit(self, times=1):
        for _ in range(times):
            work = PendingCommit([self.checkpointed.engine.step(window := next(self._windows))])
            draft = self.checkpointed.next_commit(
                work, Progress({}, window.index + 1), self._windower
            )
            self._archive.stage(draft)
            self._archive.publish(draft.commit)
        return draft.commit

    def await_snapshot(self):
        self.checkpointed.snapshots.writer._writing.exception(60)


def assert_resumes(archive, config, model, recording, window):
    last = fill(archive, config, model, recording, range(window, 9))
    expected = scores_of(recording, config, model).filter(pc.field("window") < 9)
    stored = query(archive, 'SELECT score FROM scores ORDER BY "window", time, id')
    assert stored["score"] == expected["score"]
    return last


def test_snapshot_is_of_the_commit_that_began_it(archive, config, model, recording, slow_disk):
    stream = Stream(archive, config, model, recording)
    waiting = stream.commit(5)
    assert (waiting.snapshot, len(waiting.unfinished)) == (None, 6)  # the tables that are not empty
    slow_disk.set()
    stream.await_snapshot()
    last = stream.commit()
    assert (last.sequence, last.snapshot.sequence, last.unfinished) == (5, 2, [])
    assert_resumes(archive, config, model, recording, 6)


def test_snapshot_that_is_never_finished_is_swept_away(
    archive, config, model, recording, slow_disk, tmp_path
):
    stream = Stream(archive, config, model, recording)
    stream.commit(5)
    stream.checkpointed.snapshots.writer.abandon()
    slow_disk.set()
    stream.await_snapshot()
    last = assert_resumes(archive, config, model, recording, 5)
    working = {f"shard-0/working/{path.name}" for path in tmp_path.glob("**/working/*")}
    assert working == set(last.working_files)


def test_snapshot_that_cannot_be_written_stops_the_next_commit(
    archive, config, model, recording, slow_disk, tmp_path
):
    stream = Stream(archive, config, model, recording)
    blocked = stream.commit(3).unfinished[-1]
    (tmp_path / "archive" / blocked).mkdir()
    slow_disk.set()
    stream.await_snapshot()
    with pytest.raises(StorageError, match=f"cannot be written at .*{blocked}"):
        stream.commit()
    assert not list(tmp_path.glob("**/*accounts.*.run"))
