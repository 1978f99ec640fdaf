"""Labels and node records that are far ahead of the edges leave memory, and change no window."""

import pyarrow as pa
import pytest

from deftstream.streams.records import SIDE_INPUTS
from deftstream.streams.windowing import WindowSpec, windower
from tests.streams.ingest.feed import Feed

BUDGET = 400


class SpillingFeed(Feed):
    """Spills to a dict, as a worker does to its archive."""

    def __init__(self):
        super().__init__(spec=WindowSpec(1), unit="step")
        self.files, self.most_held = {}, 0

    def poll(self, *records, **options):
        open_windows = self.intake.windower
        if self.intake.needs_spilled_rows:
            name = open_windows.next_spilled()
            open_windows.unspill(name, *self.files[name])
        super().poll(*records, **options)
        for kind in SIDE_INPUTS:
            open_windows.spill(kind, lambda rows, kind=kind: self._write(kind, rows))
            self.most_held = max(self.most_held, open_windows.count(kind))

    def _write(self, kind, rows):
        self.files[name := str(len(self.files))] = kind, rows
        return name


@pytest.mark.parametrize("first_edges", [(), (0, 1)], ids=["never had an edge", "gone silent"])
@pytest.mark.parametrize("steps", [range(40), range(39, -1, -1)], ids=["in order", "reversed"])
def test_memory_is_bounded_and_windows_are_the_same(monkeypatch, first_edges, steps):
    monkeypatch.setattr(windower, "SPILL_ROWS", BUDGET)
    spilling, plain = SpillingFeed(), Feed(spec=WindowSpec(1), unit="step")
    for feed in (spilling, plain):
        feed.poll(*first_edges)
        for step in steps:
            ids = [f"{step}-{n}" for n in range(100)]
            labels = [{"kind": "node", "id": id, "label": 1, "known_at": step} for id in ids]
            feed.poll(*labels, topic="labels")
            feed.poll(*({"id": id, "time": step} for id in ids), topic="nodes")
        feed.poll(now_s=100)
        assert feed.intake.settled(feed.last)
        feed.poll(*range(2, 40), {"watermark": 40}, now_s=100)
        for _ in range(200):
            if not feed.intake.settled(feed.last):
                feed.poll(now_s=200)

    assert spilling.most_held <= 3 * BUDGET
    assert spilling.windows == plain.windows
    assert len(pa.concat_tables(each.labels for each in spilling.windows)) == 4_000
