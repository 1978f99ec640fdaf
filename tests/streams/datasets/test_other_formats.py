"""The other readers, on small files of our own in their publishers' formats."""

import io
import tarfile
from datetime import datetime

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from deftstream.streams.datasets import generate_sbm, open_source
from deftstream.streams.datasets.catalog import DATASETS
from deftstream.streams.errors import SourceError, UnavailableError
from deftstream.streams.records import DAY, SECOND
from tests.support import config_of

KONECT = "% asym positive\n% 2 3 3\n1 2 1 1000000000 \n3\t1\t1\t1000190080\n"
REDDIT = "SOURCE_SUBREDDIT\tTARGET_SUBREDDIT\tPOST_ID\tTIMESTAMP\tLINK_SENTIMENT\tPROPERTIES\n"
PAYMENTS = {
    "TX_DATETIME": [datetime.fromisoformat(f"2018-04-0{day}T00:00:01") for day in (1, 2)],
    "CUSTOMER_ID": [42, 7],
    "TERMINAL_ID": [42, 42],
    "TX_AMOUNT": [1.5, 250.0],
    "TX_FRAUD": [0, 1],
}


def tarred(members, compression):
    with tarfile.open(fileobj=(buffer := io.BytesIO()), mode=f"w:{compression}") as tar:
        for name, text in members.items():
            (info := tarfile.TarInfo(name)).size = len(text)
            tar.addfile(info, io.BytesIO(text.encode()))
    return buffer.getvalue()


def edges_of(recording):
    """Each edge's ends and window, under the preset."""
    spec = config_of(recording.preset).spec
    return [(e["src"], e["dst"], spec.index(e["time"])) for e in recording.edges.to_pylist()]


def labels_of(recording):
    delay = recording.labels["known_at"].to_numpy() - recording.edges["time"].to_numpy()
    return recording.labels["label"].to_pylist(), set(delay.tolist())


@pytest.mark.parametrize("name", sorted(set(DATASETS) - {"card-rings", "sbm", "simulated"}))
def test_missing_files_are_named_with_where_to_put_them(files, name):
    with pytest.raises(UnavailableError, match=f"not found.*put it in {files(name, {})}"):
        open_source(name)


def test_bitcoin_alpha_is_not_sorted_by_time(files):
    files("bitcoin-alpha", {"soc-sign-bitcoinalpha.csv": "7,1,10,1402400000\n4,7,-1,1400000000\n"})
    recording = open_source("bitcoin-alpha")
    assert edges_of(recording) == [("7", "1", 2), ("4", "7", 0)]
    assert labels_of(recording) == ([0, 1], {1_200_000 * SECOND})


@pytest.mark.parametrize("archived", [False, True])
def test_uci(files, archived):
    archive = tarred({"x/README": "?", "x/out.opsahl-ucsocial": KONECT}, "bz2")
    files(
        "uci",
        {"download.tsv.opsahl-ucsocial.tar.bz2": archive}
        if archived
        else {"out.opsahl-ucsocial": KONECT},
    )
    assert edges_of(open_source("uci")) == [("1", "2", 0), ("3", "1", 1)]


def test_row_numbers_count_the_comments(files):
    files("uci", {"out.opsahl-ucsocial": KONECT.replace("3\t", "x\t")})
    with pytest.raises(SourceError, match="row 4: sender is 'x'"):
        open_source("uci")


@pytest.mark.parametrize("archived", [False, True])
def test_as_733_takes_its_first_hundred_files_as_steps(files, archived):
    days = {
        f"as{19970101 + 2 * n}.txt": f"# FromNodeId\tToNodeId\r\n{n}\t701\r\n"
        for n in range(101, -1, -1)
    }
    files("as-733", {"as-733.tar.gz": tarred(days, "gz")} if archived else days)
    assert edges_of(open_source("as-733")) == [(str(n), "701", n) for n in range(100)]


def test_cut_archive_is_refused(files):
    files("as-733", {"as-733.tar.gz": tarred({"as19970101.txt": "1\t2\n" * 999}, "gz")[:60]})
    with pytest.raises(SourceError, match="cannot be read"):
        open_source("as-733")


def test_reddit_joins_both_files_and_refuses_an_impossible_date(files):
    title = REDDIT + "books\taskscience\tp1\t2014-01-08 10:00:00\t-1\t1.0,0.5\n"
    body = REDDIT + "chess\tbooks\tp2\t2014-01-01 10:00:00\t1\t2.0,0.1\n"
    files(
        "reddit", {"soc-redditHyperlinks-title.tsv": title, "soc-redditHyperlinks-body.tsv": body}
    )
    recording = open_source("reddit")
    assert edges_of(recording) == [("books", "askscience", 1), ("chess", "books", 0)]
    assert labels_of(recording) == ([1, 0], {7 * DAY})
    files("reddit", {"soc-redditHyperlinks-body.tsv": body.replace("01-01", "02-30")})
    with pytest.raises(SourceError, match=r"body\.tsv, row 2: TIMESTAMP"):
        open_source("reddit")


def test_handbook_keeps_customers_and_terminals_apart(files):
    pq.write_table(pa.table(PAYMENTS), files("fraud-handbook", {}) / "transactions.parquet")
    recording = open_source("fraud-handbook")
    assert edges_of(recording) == [
        ("customer:42", "terminal:42", 0),
        ("customer:7", "terminal:42", 1),
    ]
    assert labels_of(recording) == ([0, 1], {7 * DAY})
    assert recording.edges["amount"].to_pylist() == [1.5, 250]


@pytest.mark.parametrize(("name", "values"), [("TX_FRAUD", [0, 2]), ("CUSTOMER_ID", [1, None])])
def test_handbook_refuses_a_bad_cell(files, name, values):
    pq.write_table(
        pa.table(PAYMENTS | {name: values}), files("fraud-handbook", {}) / "transactions.parquet"
    )
    with pytest.raises(SourceError, match=f"row 2: {name}"):
        open_source("fraud-handbook")


def test_brain_is_read_and_never_unpickled(files):
    path, adjacency = files("brain", {}) / "Brain.npz", np.zeros((3, 4, 4))
    adjacency[2, 1, 3] = 1
    arrays = {
        "adjs": adjacency,
        "attmats": np.arange(24).reshape(4, 3, 2),
        "labels": np.eye(5)[[4, 0, 1, 4]],
    }
    np.savez(path, **arrays)
    recording = open_source("brain")
    assert (edges_of(recording), recording.classes) == ([("1", "3", 2)], 5)
    assert recording.labels["label"].to_pylist() == [4, 0, 1, 4]
    node = recording.nodes.to_pylist()[5]
    assert (node["id"], node["time"], node["numbers"]) == ("1", 2, [10, 11])
    np.savez(path, **arrays | {"labels": np.array([{}], object)})
    with pytest.raises(SourceError, match="allow_pickle"):
        open_source("brain")


def test_sbm_has_the_papers_density_and_its_communities_drift():
    edges = generate_sbm(steps=12).edges
    src, dst, time = (edges[name].cast(pa.int64()).to_numpy() for name in ("src", "dst", "time"))
    assert len(edges) / 12 == pytest.approx(4_870_863 / 50, rel=0.01)
    within = [np.mean((src % 2 == dst % 2)[time == step]) for step in (0, 11)]
    assert within[0] > 0.9 > 0.85 > within[1] > 0.6


@pytest.mark.parametrize(
    ("name", "edges", "windows"),
    [("uci", 59_835, 89), ("as-733", None, 100), ("fraud-handbook", 1_754_155, 183)],
)
def test_published_files(dataset, name, edges, windows):
    dataset(name)
    recording = open_source(name)
    assert edges in (None, len(recording.edges))
    assert recording.span(config_of(recording.preset).spec) == range(windows)
