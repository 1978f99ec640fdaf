"""A link is the same text from a file and from a topic, by either decoder."""

import json

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from deftstream.streams.errors import SourceError
from deftstream.streams.ingest.files import EdgeFile, FileMapping, FileSource
from deftstream.streams.ingest.serde import Decoder, Encoder, FieldMapping
from deftstream.streams.records import FeatureNames, TimeAxis
from tests.support import batch, edge

NAMES = FeatureNames(links=("device", "ip"))
DECODER = Decoder(edge_features=NAMES)
SPELLINGS = {
    "17": [17, "17", " 17 ", 17.0, "17.0"],
    "007": ["007"],
    "007.0": ["007.0"],
    "10.0.0.0": ["10.0.0.0"],
    "2.50": ["2.50"],
    "true": ["true"],
    str(2**70): [2**70],
    "é" * 512: ["é" * 512],
    None: [None, "", " ", "N/A", "NULL"],
}
WRITTEN = [value for values in SPELLINGS.values() for value in values]
EXPECTED = [[text, "x"] for text, values in SPELLINGS.items() for _ in values]


def links_in(path, **file):
    columns = EdgeFile(src="src", dst="dst", time="time", **file)
    [rows] = FileSource(path, FileMapping(columns, axis=TimeAxis("step"), features=NAMES)).rows(
        "edges"
    )
    return rows["links"].to_pylist()


def write_csv(path, devices):
    rows = "".join(f"a,b,1,x,{'' if each is None else each}\n" for each in devices)
    path.write_text(f"src,dst,time,ip,device\n{rows}", "utf-8")
    return path


@pytest.mark.parametrize("axis", [TimeAxis(), TimeAxis("step")], ids=["by column", "one by one"])
def test_topic(axis):
    records = [edge("1", 5, links={"ip": "x", "device": each, "more": []}) for each in WRITTEN]
    rows = Decoder(axis, NAMES).decode("edges", batch(records)).rows
    assert rows["links"].to_pylist() == EXPECTED


def test_csv(tmp_path):
    assert links_in(write_csv(tmp_path / "f.csv", WRITTEN)) == EXPECTED


def test_json_lines_with_a_nested_column(tmp_path):
    records = [edge("1", 5, ip="x", session={"device": each}) for each in WRITTEN]
    (tmp_path / "f").write_text("\n".join(map(json.dumps, records)))
    assert links_in(tmp_path / "f", links={"device": "session.device"}) == EXPECTED


@pytest.mark.parametrize("kind", [pa.int64(), pa.float64(), pa.string()])
def test_parquet(tmp_path, kind):
    devices = pa.array([17, None]).cast(kind)
    rows = {"src": ["a"] * 2, "dst": ["b"] * 2, "time": [1, 2], "device": devices}
    pq.write_table(pa.table(rows | {"ip": pa.nulls(2)}), tmp_path / "f")
    assert links_in(tmp_path / "f") == [["17", None], [None, None]]


@pytest.mark.parametrize(
    ("value", "problem"), [("x" * 513, "longer than the 512"), ("1.23457E+15", "has rounded")]
)
def test_bad_link_in_a_file_is_refused_with_its_row(tmp_path, value, problem):
    with pytest.raises(SourceError, match=f"row 3: device .*{problem}"):
        links_in(write_csv(tmp_path / "f.csv", ["d", value]))


@pytest.mark.parametrize("value", ["x" * 513, 10**600, 1.5, 1e17, True, ["d"], {"id": 1}])
def test_bad_link_on_a_topic_is_rejected_by_name(value):
    [rejected] = DECODER.decode("edges", batch([edge("1", 5, links={"device": value})])).rejected
    assert (rejected.reason, rejected.detail[:13]) == ("invalid_field", "links.device ")


def test_absent_links_are_missing():
    records = [edge("1", 5), edge("2", 5, links=None), edge("3", 5, links={})]
    assert DECODER.decode("edges", batch(records)).rows["links"].to_pylist() == [[None, None]] * 3


@pytest.mark.parametrize("axis", [TimeAxis(), TimeAxis("step")], ids=["by column", "one by one"])
def test_stream_without_links_ignores_a_field_of_that_name(axis):
    record = edge("1", 5, links=[{"rel": "self"}])
    assert Decoder(axis).decode("edges", batch([record])).rows["links"].to_pylist() == [[]]


def test_mapping_places_a_link_and_replay_puts_it_back():
    mapping = FieldMapping(links={"device": "session.device"})
    decoder = Decoder(edge_features=NAMES, mapping=mapping)
    record = edge("1", 5, session={"device": "d"}, links={"ip": "x", "device": "not this"})
    rows = decoder.decode("edges", batch([record])).rows
    assert rows["links"].to_pylist() == [["d", "x"]]
    [replayed] = Encoder(edge_features=NAMES, mapping=mapping).inputs("edges", rows)
    message = json.loads(replayed)
    assert (message["session"], message["links"]) == ({"device": "d"}, {"ip": "x"})
