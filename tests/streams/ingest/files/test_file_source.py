import tempfile

import numpy as np
import pyarrow as pa
import pytest

from deftstream.streams.errors import SourceError
from deftstream.streams.ingest.serde import Decoder, Encoder
from deftstream.streams.records import INPUTS, FeatureNames, TimeAxis
from deftstream.streams.windowing import Windower, WindowSpec
from tests.support import batch

EDGES = "id,src,dst,time\nt1,a,b,10\nt2,b,c,5\nt3,a,c,7\n"
LABEL = ("kind", "id", "label", "known_at")


def test_windows_of_an_unsorted_file_are_the_windowers_however_it_is_cut(export, monkeypatch):
    times = np.random.default_rng(0).integers(-50, 400, 300)
    text = "src,dst,time,y\n" + "".join(f"a,b{n},{t},{n % 2}\n" for n, t in enumerate(times))
    whole, spec = export(text, {"label": "y"}), WindowSpec(7)
    windower = Windower(spec)
    for kind in INPUTS:
        for rows in whole.rows(kind):
            windower.add(kind, windower.place(kind, rows))

    monkeypatch.setattr("deftstream.streams.ingest.files.table_reader._BATCH_CELLS", 200)
    monkeypatch.setattr("deftstream.streams.ingest.files.temp_tables._BATCH_ROWS", 11)
    cut = export(text, {"label": "y"})
    assert list(cut.windows(spec)) == windower.close(1_000)
    assert sum(len(each.edges) for each in cut.windows(spec)) == 300
    assert cut.span(spec) == range(times.min() // 7, times.max() // 7 + 1)


def test_decimal_mark_and_date_order_are_found_beyond_the_first_part(export, rows, monkeypatch):
    monkeypatch.setattr("deftstream.streams.ingest.files.table_reader._BATCH_CELLS", 1)
    text = "src;dst;time;x\na;b;02/01/1970;1.234\na;b;13/01/1970;0,5\n"
    source = export(text, unit="s", amount="x")
    assert rows(source, "edges", "time", "amount")[0] == (86_400_000_000, 1234)


def test_generated_ids_depend_on_the_edges_but_not_on_their_labels(export, rows):
    bare = export("src,dst,time\na,b,1\n")
    assert not bare.own_ids and export(EDGES, id="id").own_ids
    assert rows(bare, "edges") == rows(export("src,dst,time,y\na,b,1,1", {"label": "y"}), "edges")
    assert rows(bare, "edges") != rows(export("src,dst,time\na,b,2\n"), "edges")


def test_rows_survive_a_replay(export):
    names = FeatureNames(("age",), ("mcc",))
    source = export(
        "src,dst,day,hour,cents,Years,mcc\n1,1,2024-01-31,08:00,57,0.1,0742\n1,2,2024-01-31,9:00,,,",
        **{"unit": "s", "time": "day", "time_of_day": "hour", "src_prefix": "card:"},
        **{"amount": "cents", "amount_scale": 0.01, "names": names},
        features={"age": "years"},
    )
    [edges] = source.rows("edges")
    assert edges["src"].to_pylist() == ["card:1"] * 2
    assert edges["amount"].to_pylist() == [0.57, None]
    assert edges["categories"].to_pylist() == [["0742"], [None]]
    assert edges["numbers"].to_pylist() == [[np.float32(0.1)], [None]]
    sent = Encoder(TimeAxis(), names).inputs("edges", edges)
    assert Decoder(TimeAxis(), names).decode("edges", batch(sent)).rows == edges


def test_labels_in_a_column_are_late_unless_dated(export, rows):
    text = "id,src,dst,time,y,at\nt1,a,b,1,Yes,9\nt2,a,b,2,NO,\nt3,a,b,3,,\nt4,a,b,3,unknown,5\n"
    assert rows(export(text, {"label": "y", "known_at": "at"}, id="id"), "labels", *LABEL) == [
        ("edge", "t2", 0, 4),
        ("edge", "t1", 1, 9),
    ]


def test_own_words_for_illicit(export, rows):
    text = "src,dst,time,y\na,b,1,1\na,b,2,2\na,b,3,unknown\n"
    with pytest.raises(SourceError, match=r"row 3: y '2' is not a label.*--illicit"):
        export(text, {"label": "y"})
    assert rows(export(text, {"label": "y", "illicit": ("1",)}), "labels", "label") == [(1,), (0,)]


def test_second_file_may_list_frauds_only_and_strays_are_counted(export, write, rows):
    path = write("Frauds\n\nid,at\nt1,\nt2,30\nold,3\nlost,\n", "frauds.csv")
    source = export(EDGES, {"path": str(path), "id": "id", "known_at": "at"}, id="id")
    assert rows(source, "labels", *LABEL) == [
        ("edge", "old", 1, 3),
        ("edge", "t1", 1, 12),
        ("edge", "t2", 1, 30),
    ]
    assert source.stray_labels == 2


def test_undated_labels_on_accounts_stay_out_of_the_stream(export):
    text = "src,dst,time,y,at\na,b,1,0,\na,b,2,1,\nb,c,3,0,\nc,a,4,1,6\n"
    source = export(text, {"kind": "node", "id": "src", "label": "y", "known_at": "at"})
    undated = pa.concat_tables(source.undated_labels()).select(["id", "label"])
    assert undated.to_pydict() == {"id": ["a", "b"], "label": [1, 0]}
    windows = source.windows(WindowSpec(1))
    assert [(w.index, w.labels["id"].to_pylist()) for w in windows if w.labels] == [(6, ["c"])]


@pytest.mark.parametrize("labels", [{"label": "y"}, {"path": "gone.csv", "id": "id"}])
def test_labels_may_be_absent(export, labels):
    source = export(EDGES, labels, id="id")
    assert (source.count("edges"), source.count("labels")) == (3, 0)


def test_scratch_files_go_with_the_source(export, tmp_path, monkeypatch):
    (folder := tmp_path / "it's [scratch]").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(folder))
    source = export(EDGES)
    assert len(list(folder.iterdir())) == 1
    del source
    assert list(folder.iterdir()) == []
