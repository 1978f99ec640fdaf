import re
from pathlib import Path

import pytest

from deftstream.pipeline import snapshots
from deftstream.streams.datasets import generate_sbm
from deftstream.streams.datasets.catalog import DATASETS


@pytest.fixture(autouse=True)
def small_sources(monkeypatch, recording):
    monkeypatch.setitem(DATASETS, "bitcoin-otc", lambda: recording)
    monkeypatch.setitem(DATASETS, "sbm", lambda: generate_sbm(nodes=30, steps=10))


def test_snapshots_hold_the_sources_edges_and_labels(recording):
    every = list(snapshots("bitcoin-otc"))
    assert [data.window for data in every] == list(range(20))
    assert all(
        data.validate() and data.x.isfinite().all() and data.edge_attr.isfinite().all()
        for data in every
    )
    rows = [
        (d.node_id[i], d.node_id[j], y)
        for d in every
        for (i, j), y in zip(d.edge_index.T.tolist(), d.y.tolist(), strict=True)
    ]
    expected = (
        each.to_pylist()
        for each in (recording.edges["src"], recording.edges["dst"], recording.labels["label"])
    )
    assert rows == list(zip(*expected, strict=True))


def test_snapshots_of_a_file(tmp_path):
    (tmp_path / "a.csv").write_text("src,dst,step,fraud\na,b,3,0\nb,c,1,1\n")
    every = snapshots(str(tmp_path / "a.csv"))
    assert [(data.window, data.y.tolist()) for data in every] == [(1, [1]), (3, [0])]


def test_link_snapshots_hold_the_next_windows_links():
    first, second, *_ = snapshots("sbm", features="paper")
    assert first.links.T.tolist() == sorted(
        [i, j] for i, j in second.edge_index.T.tolist() if i < j
    )
    assert second.node_id[: first.num_nodes] == first.node_id


def test_example_in_the_docs_runs():
    [code] = re.findall(
        r"```python\n(.*?)```",
        (Path(__file__).parents[4] / "docs/reference/model.md").read_text(),
        re.S,
    )
    exec(code, variables := {})
    assert variables["h"].shape == (variables["data"].num_nodes, 32)
