"""Links in the archive."""

from deftstream.pipeline.archive import Archive
from deftstream.pipeline.query import query
from deftstream.streams.datasets import CardRings
from tests.pipeline.checkpoints.steps import step
from tests.support import config_for, until


def test_links_of_open_and_closed_windows_survive_restarts(tmp_path):
    recording = CardRings(days=4, edges_per_day=100).record()
    config = config_for(recording)
    archive, half = Archive(str(tmp_path), config.axis), config.spec.length // 2
    for start in range(config.spec.start(0), config.spec.start(3), half):
        archive.publish(step(archive, config, None, recording, start, start + half))
    expected = until(recording, config, 3).edges.select(["id", "links"]).sort_by("id")
    archived = query(archive, "SELECT id, links FROM edges ORDER BY id")
    assert archived.to_pylist() == expected.to_pylist()
