"""A payment gets the same score from a file and from a topic, however each spells a category."""

import pyarrow as pa
import pyarrow.csv

from deftstream.streams.ingest.files import EdgeFile, FileMapping, FileSource, LabelFile
from tests.rig import DAY, ORIGIN
from tests.support import edge, fit, scores_of

IN_FILE = ["5411", "true", "N/A", "web", "7995"]
ON_TOPIC = [5411.0, True, "", " web ", 7995.0]


def test_file_and_topic_give_the_same_scores_and_a_resent_row_is_a_duplicate(rig, tmp_path):
    rig.configure(sections={"edges": {"categories": ["mcc"]}})
    labels = rig.recording.labels["label"].to_pylist()
    rows = rig.recording.edges.select(["id", "src", "dst", "time"]).to_pylist()
    kinds = [4 if label else n % 4 for n, label in enumerate(labels)]
    in_file = [
        row | {"mcc": IN_FILE[kind], "label": int(kind == 4)}
        for row, kind in zip(rows, kinds, strict=True)
    ]
    pyarrow.csv.write_csv(pa.Table.from_pylist(in_file), tmp_path / "payments.csv")
    columns = EdgeFile(id="id", src="src", dst="dst", time="time")
    mapping = FileMapping(columns, LabelFile(label="label"), features=rig.config.edge_features)
    source = FileSource(tmp_path / "payments.csv", mapping)
    rig.model = fit(source, rig.config)

    def message(n, spellings):
        fields = rows[n] | {"time": rows[n]["time"] / 1e6}
        return edge(**fields, features={"mcc": spellings[kinds[n]]})

    first_day = [message(n, ON_TOPIC) for n in range(300)]
    resent = [message(n, IN_FILE) for n in range(300)]
    rig.send(*first_day, *resent, {"watermark": ORIGIN + DAY})
    totals = rig.work()
    assert (totals.duplicates, totals.rejected) == (300, 0)
    offline = scores_of(source, rig.config, rig.model)[:300].to_pylist()
    assert {each["id"]: each["score"] for each in rig.read("scores")} == {
        each["id"]: each["score"] for each in offline
    }
