import gzip

import pytest

from deftstream.streams.datasets import open_source
from deftstream.streams.errors import SourceError, UnavailableError
from tests.support import config_for

NAME = "soc-sign-bitcoinotc.csv"
ROWS = "6,2,4,1300000000.72836\n900,6,-10,1300000001\n6,2,1,1302400001.5"


@pytest.mark.parametrize(
    "contents",
    [
        {NAME: ROWS},
        {NAME: "\ufeffSOURCE,TARGET,RATING,TIME\r\n" + ROWS.replace("\n", "\r\n") + "\r\n\r\n"},
        {NAME: ROWS.replace(",", ";").replace("\n", "\n;;;\n  \n").encode("utf-16")},
        {NAME: ROWS.replace("\n", ",\r") + ","},
        {NAME: ROWS.replace("1300000001\n", "1.300000001E+09\n")},
        {NAME: "sep=;\n" + ROWS.replace(",", ";").replace(".", ",")},
        {f"{NAME}.gz": gzip.compress(ROWS.encode())},
    ],
)
def test_every_row_is_read_once_and_its_rating_is_known_a_window_later(files, contents):
    files("bitcoin-otc", contents)
    recording = open_source("bitcoin-otc")
    assert recording.edges.select(["id", "src", "dst", "time", "amount"]).to_pydict() == {
        "id": ["1", "2", "3"],
        "src": ["6", "900", "6"],
        "dst": ["2", "6", "2"],
        "time": [1300000000728360, 1300000001000000, 1302400001500000],
        "amount": [None] * 3,
    }
    assert recording.labels["label"].to_pylist() == [0, 1, 0]
    windows = recording.windows(config_for(recording).spec)
    assert [(w.index, len(w.edges), len(w.labels)) for w in windows] == [
        (0, 2, 0),
        (1, 0, 2),
        (2, 1, 0),
        (3, 0, 1),
    ]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (ROWS.replace("-10", "bad"), "row 2: rating is 'bad'"),
        (ROWS.replace(",", ":"), "and not source, target, rating, time"),
        ("target,source,rating,time\n" + ROWS, "has the columns target, source"),
        (ROWS.replace("1.5", "1500"), "row 3: time is '1302400001500'"),
        (ROWS + "\n1,2,3", "row 4 has 3 cells, but there are 4 columns"),
        ("", "does not begin with rows"),
    ],
)
def test_damaged_file_is_refused_with_the_place(files, text, message):
    files("bitcoin-otc", {NAME: text})
    with pytest.raises(SourceError, match=message):
        open_source("bitcoin-otc")


def test_missing_file_is_named_with_where_to_put_it(files):
    folder = files("bitcoin-otc", {})
    with pytest.raises(UnavailableError, match=f"{NAME} not found.*put it in {folder}"):
        open_source("bitcoin-otc")


def test_published_file(dataset):
    dataset("bitcoin-otc")
    recording = open_source("bitcoin-otc")
    assert (len(recording.edges), sum(recording.labels["label"].to_pylist())) == (35_592, 3_563)
    assert recording.span(config_for(recording).spec) == range(138)
