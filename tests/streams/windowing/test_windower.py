import pyarrow as pa

from deftstream.streams.windowing import Windower, WindowSpec
from tests.support import recording_of


def test_trickle_of_small_fetches_costs_only_its_rows():
    windower, before = Windower(WindowSpec(10**6)), pa.total_allocated_bytes()
    for n in range(600):
        rows = recording_of([(f"{n:03}", "a", "b", n, 1.0)]).edges
        windower.add("edges", windower.place("edges", rows))
        if n % 100 == 99:
            assert len(windower.unsaved_rows("edges")) == 100
            windower.mark_saved()
            assert len(windower.unsaved_rows("edges")) == 0
            assert len(windower.peek()[0].edges) == n + 1
    assert pa.total_allocated_bytes() - before < 600 * 100 + 64 * 2_000
    assert windower.close(1)[0].edges["time"].to_pylist() == list(range(600))
