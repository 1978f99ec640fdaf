import csv
import json

import pyarrow.parquet as pq
import pytest

from deftstream.pipeline.lifecycle.evaluation import write_scores
from tests.support import config_for, recording_of, scores_of


@pytest.fixture
def write(recording, model, tmp_path):
    config = config_for(recording)
    scores = scores_of(recording_of([("007", "=1+1", 'a,"b"', 1_500_000, 5.0)]), config, model)

    def write(name, windows=None):
        write_scores(windows or [scores], scores.schema, tmp_path / name, config.axis)
        return tmp_path / name

    return write


def test_three_formats_hold_the_topics_fields(write):
    record = json.loads(write("s.jsonl").read_text())
    assert (record["v"], record["id"], record["time"]) == (1, "007", "1970-01-01T00:00:01.500000Z")
    [row] = pq.read_table(write("s.parquet")).to_pylist()
    assert row | {"time": row["time"].strftime("%Y-%m-%dT%H:%M:%S.%fZ")} == record
    [line] = csv.DictReader(write("s.csv").read_text().splitlines())
    assert line.keys() == record.keys()
    assert (line["src"], line["dst"], float(line["score"])) == ("'=1+1", 'a,"b"', record["score"])


def test_failure_leaves_the_old_file_as_it_was(write, tmp_path):
    before = write("s.csv").read_bytes()
    with pytest.raises(ZeroDivisionError):
        write("s.csv", (1 / 0 for _ in [0]))
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [before]


@pytest.mark.parametrize(
    ("id", "written"),
    [
        *((each, f"'{each}") for each in ("+1", "-1", "@a", " =1", "\t=1", "\uff1d1", '"=1')),
        ("a;=1", "a;'=1"),
        ("a\n@b", "a\n'@b"),
        ("a-1=b", "a-1=b"),
    ],
)
def test_no_cell_of_a_csv_begins_a_formula(recording, model, write, id, written):
    scores = scores_of(recording_of([(id, id, id, 0, 5.0)]), config_for(recording), model)
    with write("s.csv", [scores]).open(newline="", encoding="utf-8") as file:
        [line] = csv.DictReader(file)
    assert [line[name] for name in ("id", "src", "dst")] == [written] * 3
