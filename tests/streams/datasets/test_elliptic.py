import pytest

from deftstream.streams.datasets import open_source
from deftstream.streams.errors import SourceError, UnavailableError
from deftstream.streams.records import columns

FILES = {
    "elliptic_txs_features.csv": "10,1\n11,1\n20,2\n",
    "elliptic_txs_edgelist.csv": "txId1,txId2\n10,11\n",
    "elliptic_txs_classes.csv": "txId,class\n10,1\n11,unknown\n20,2\n",
}


def test_class_1_is_illicit_2_licit_and_unknown_unlabelled(files):
    files("elliptic", FILES)
    labels = open_source("elliptic").labels.select(["id", "label", "known_at"])
    assert labels.to_pydict() == {"id": ["10", "20"], "label": [1, 0], "known_at": [2, 3]}


@pytest.mark.parametrize("width", [0, 1, 3])
def test_any_number_of_features_is_read(files, width):
    expected = [[row + column / 4 for column in range(width)] for row in range(3)]
    lines = FILES["elliptic_txs_features.csv"].split()
    text = "\n".join(
        ",".join([line, *map(str, row)]) for line, row in zip(lines, expected, strict=True)
    )
    files("elliptic", FILES | {"elliptic_txs_features.csv": text})
    recording = open_source("elliptic")
    assert recording.preset["nodes"]["features"] == width
    assert columns.to_matrix(recording.nodes, width).tolist() == expected


@pytest.mark.parametrize("missing", FILES)
def test_missing_file_is_named(files, missing):
    files("elliptic", {name: text for name, text in FILES.items() if name != missing})
    with pytest.raises(UnavailableError, match=f"elliptic: {missing} not found"):
        open_source("elliptic")


def test_edge_to_an_unknown_transaction_is_refused(files):
    files("elliptic", FILES | {"elliptic_txs_edgelist.csv": "txId1,txId2\n10,11\n10,99\n"})
    with pytest.raises(SourceError, match="row 3: txId2 is '99'"):
        open_source("elliptic")


def test_feature_that_is_no_number_is_refused_with_its_place(files):
    files("elliptic", FILES | {"elliptic_txs_features.csv": "10,1,0,\n11,1,0,1\n20,2,inf,1\n"})
    with pytest.raises(SourceError, match="row 3: column3 is 'inf'"):
        open_source("elliptic")


def test_published_step_with_all_its_features(dataset, request):
    contents = {name: (dataset("elliptic-step30") / name).read_bytes() for name in FILES}
    request.getfixturevalue("files")("elliptic", contents)
    recording = open_source("elliptic")
    assert columns.to_matrix(recording.nodes, 165).shape == (2_483, 165)
    assert (len(recording.edges), sum(recording.labels["label"].to_pylist())) == (2_561, 83)
