"""Labels on edges that history, with a horizon of three days, has or has not forgotten."""

import pytest

from deftstream.pipeline.archive import Archive
from deftstream.pipeline.lifecycle.monitoring import count_late_labels, measure
from deftstream.pipeline.lifecycle.monitoring.late_labels import LateLabels
from deftstream.pipeline.maintenance import Backfill
from deftstream.pipeline.query import query
from deftstream.streams.datasets import Recording
from deftstream.streams.records import DAY
from tests.support import config_of, table

ON_DAY_0 = ["just in time", "late", "later", "reused", "pending"]
LABELS = [  # each with the day on which it is known
    ("just in time", 1, 3),
    ("late", 1, 4),
    ("late", 1, 4),
    ("reused", 1, 7),
    ("never seen", 1, 7),
    ("later", 0, 8),
]


class Resending(Recording):
    """Sends its first label again at the end, when history has forgotten that edge."""

    def rows(self, kind):
        yield from super().rows(kind)
        if kind == "labels":
            yield self.labels[:1]


@pytest.fixture(scope="module")
def stream(model, tmp_path_factory):
    config = config_of(history={"label_horizon": "3d"})
    days = [*((id, 0) for id in ON_DAY_0), ("reused", 6), *((f"e{n}", n) for n in range(10))]
    edges = table("edges", ["id", "src", "dst", "time"], [(e, "a", "b", n * DAY) for e, n in days])
    labels = [("edge", id, label, day * DAY + 1, None) for id, label, day in LABELS]
    labels.append(("edge", "pending", None, 8 * DAY, "open"))
    names = ["kind", "id", "label", "known_at", "undecided"]
    archive = Archive(str(tmp_path_factory.mktemp("archive")), config.axis)
    recording = Resending("payments", edges, table("labels", names, labels))
    list(Backfill(archive, config, model, windows_at_once=1).run(recording, close_all=True))
    return archive, config


def test_only_labels_whose_edges_history_had_forgotten_are_counted(stream):
    archive, config = stream
    late = measure(archive, config).late_labels
    assert len(query(archive, "FROM labels WHERE id = 'just in time'")) == 2
    assert (late.count, late.illicit) == (2, 1)
    assert "history.label_horizon (3d)" in late.warning and "it is 8d or more" in late.warning


@pytest.mark.parametrize(("windows", "count"), [(6, 2), (5, 1), (2, 1), (1, 0)])
def test_labels_count_in_the_window_that_delivered_them(stream, windows, count):
    assert count_late_labels(*stream, windows).count == count


def test_empty_archive_has_none(tmp_path):
    config = config_of()
    assert count_late_labels(Archive(str(tmp_path), config.axis), config, 30) == LateLabels()
