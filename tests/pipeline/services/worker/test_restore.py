"""A stream whose archive is restored from a backup goes on, and publishes nothing twice."""

import shutil
from collections import Counter

import pytest

from deftstream.pipeline.engine import ActiveModels
from deftstream.pipeline.maintenance import back_up
from deftstream.pipeline.query import query
from deftstream.pipeline.services.worker import StartPosition
from deftstream.streams.errors import StorageError
from tests.pipeline.checkpoints.steps import differences
from tests.rig import DAY, ORIGIN, at
from tests.support import edge

pytestmark = pytest.mark.slow


def restore(rig, backup):
    shutil.rmtree(rig.folder)
    shutil.copytree(backup, rig.folder)


def archived(rig, table, *columns):
    rows = query(rig.archive, f"FROM {table}").to_pylist()
    return Counter(tuple(row[name] for name in columns) for row in rows)


def published(rig, topic, *fields):
    return Counter(tuple(record[name] for name in fields) for record in rig.read(topic))


@pytest.mark.parametrize("checkpoints_are_lost", [False, True])
def test_the_archive_is_filled_again_and_every_output_is_published_once(
    rig, eager_model, tmp_path, checkpoints_are_lost
):
    rig.model = eager_model
    rig.configure(partitions=2)
    rig.replay(range(3))
    rig.work()
    back_up(rig.archive, backup := str(tmp_path / "backup"))
    rig.send(b"junk")
    rig.replay(range(3, 17))
    rig.work()
    restore(rig, backup)
    rig.replay(range(17, 20))
    rig.send(b"more junk")
    if checkpoints_are_lost:
        rig.delete_topic(rig.topics.checkpoints)
        rig.work(start=StartPosition(float("-inf")))
    else:
        with pytest.raises(StorageError, match="worker --from-backup"):
            rig.work()
        rig.work(from_backup=True)

    rig.assert_scored_as_offline()
    for name, *fields in (("alerts", "id"), ("windows", "window"), ("rejected", "offset")):
        assert archived(rig, name, *fields) == published(rig, name, *fields) != Counter()
    assert differences(rig.archive, rig.config, {"1": eager_model}) == []
    rig.send({"watermark": ORIGIN + 30 * DAY})
    rig.work()
    assert rig.archive.last().refill is None


def test_a_backup_that_was_cut_short_is_refused(rig, tmp_path):
    rig.replay(range(2))
    rig.work()
    lost = rig.folder / rig.archive.last().tables["edges"]
    lost.unlink()
    with pytest.raises(StorageError, match=lost.name):
        back_up(rig.archive, backup := str(tmp_path.with_name(f"{tmp_path.name}-backup")))
    restore(rig, backup)
    with pytest.raises(StorageError, match="a backup that was cut short"):
        rig.work(from_backup=True)


def test_edges_that_silence_made_late_are_neither_lost_nor_repeated(rig, tmp_path):
    rig.configure(partitions=2, length="10s")
    rig.send(*at(1), {"watermark": ORIGIN + 10}, partition=0)
    rig.send({"watermark": ORIGIN + 10}, partition=1)
    rig.work()
    back_up(rig.archive, backup := str(tmp_path / "backup"))

    def send(*records, closing):
        """Partition 1 is behind, and silent for long enough not to hold windows back."""
        rig.send(*records, partition=1)
        rig.send({"watermark": ORIGIN + closing, "hold": True}, partition=0)
        rig.work()

    send(*at(11), closing=30)
    send(*at(12), edge("11", ORIGIN + 11, amount=9), closing=50)  # late, and then published
    send(*at(13), edge("12", ORIGIN + 12, amount=9), closing=50)  # late, and still open
    restore(rig, backup)
    rig.send(*at(14), partition=1)  # late, and not read before
    rig.work(from_backup=True)
    for partition in range(2):
        rig.send({"watermark": ORIGIN + 60}, partition=partition)
    rig.work()  # which needs the flag no more

    windows = Counter([("1", 0), ("11", 1), ("12", 3), ("13", 5), ("14", 5)])
    assert published(rig, "scores", "id", "window") == windows
    assert archived(rig, "scores", "id", "window") == windows
    assert published(rig, "rejected", "offset") == archived(rig, "rejected", "offset")
    assert len(rig.read("rejected")) == 2


def test_windows_that_had_no_model_yet_are_still_scored(rig):
    rig.active_models = ActiveModels()
    rig.replay()
    rig.work()
    shutil.rmtree(rig.folder)
    rig.active_models = None
    rig.work(from_backup=True)
    rig.assert_scored_as_offline()
