from pathlib import Path

import mlflow
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from deftstream import pipeline
from deftstream.pipeline.config import Home
from deftstream.pipeline.lifecycle.registry import Registry
from deftstream.streams import DeftstreamError
from tests.commands import QUICK
from tests.docs.pages import blocks

pytestmark = pytest.mark.slow


@pytest.fixture
def payments(cli, recording, monkeypatch):
    """An export in no order, as payments.csv and as a frame."""
    cli.setenv(QUICK | {"DEFTSTREAM_TREES__ROUNDS": "5"})
    monkeypatch.setenv("MLFLOW_TRACKING_URI", "")  # so that what an example sets is undone
    edges = recording.edges.to_pandas()
    frame = pd.DataFrame(
        {
            "Txn Ref": edges["id"],
            "customer": edges["src"],
            "payee": edges["dst"],
            "amt": edges["amount"],
        }
        | {"created_at": pd.to_datetime(edges["time"], unit="us"), "unused": 1}
        | {"is_fraud": recording.labels["label"].to_numpy()}
    ).sample(frac=1, random_state=0)
    frame.to_csv("payments.csv", index=False)
    yield frame
    mlflow.set_tracking_uri(None)


def test_the_manuals_example_gives_the_scores_of_the_command(cli, payments):
    found = {}
    for block in blocks("docs/guides/notebook.md", "python"):
        exec(block, found)
    cli.home = Path("cards")
    for at in ("close", "arrival"):
        cli.json("score", "payments.csv", "--out", "scores.parquet", "--at", at)
        expected = pq.read_table("scores.parquet").to_pandas().set_index("id", drop=False)
        predicted = found["model"].predict(payments, params={"at": at})
        assert predicted.index.equals(payments.index)
        assert predicted.set_index("id", drop=False).equals(expected.loc[payments["Txn Ref"]])
        assert pipeline.score(payments, home="cards", at=at).equals(predicted)

    model = found["model"]
    assert len(model.predict(model.input_example)) == 1
    assert model.metadata.signature.outputs.input_names() == list(expected.columns)
    assert len(model.predict(payments.drop(columns="is_fraud"))) == len(payments)
    stored = [file for file in Path("cards/mlflow/artifacts").rglob("model/**/*") if file.is_file()]
    assert not [each for each in stored if each.suffix in (".py", ".pkl", ".pt")]
    others = (each for each in stored if each.suffix != ".safetensors")  # which begin with a length
    assert not [each for each in others if each.read_bytes()[:1] == b"\x80"]

    # As the first release stored it, with none of MLflow's files.
    home = Home(cli.home)
    digest = Registry(home, home.config()).champion().digest
    next(file for file in stored if file.name == "MLmodel").unlink()
    assert cli.json("migrate")["models"] == ["1"]
    assert (
        mlflow.pyfunc.load_model("models:/deftstream/1")
        .predict(payments)
        .equals(model.predict(payments))
    )
    assert Registry(home, home.config()).champion().digest == digest


def test_polars_arrow_mixed_columns_and_a_second_table(payments):
    frauds = payments[payments["is_fraud"] == 1][["Txn Ref"]]
    table = payments.drop(columns="is_fraud")
    assert any("presumed licit" in note for note in pipeline.init(table, labels=frauds, home="h"))
    options = {"home": "h", "labels": pl.from_pandas(frauds)}
    assert pipeline.train(pl.from_pandas(table), scorer="trees", promote=True, **options) == "1"
    mixed = table.astype({"amt": object})
    mixed.iloc[0, 3] = f"${table['amt'].iloc[0]}"
    scores = [
        pipeline.score(each, **options) for each in (mixed, pl.from_pandas(table), pa.table(table))
    ]
    assert list(map(type, scores)) == [pd.DataFrame, pl.DataFrame, pa.Table]
    assert list(scores[0]["score"]) == list(scores[1]["score"]) == scores[2]["score"].to_pylist()
    for bad, cause in (
        (table.drop(columns="payee"), "no column 'payee'"),
        ("a.csv", "pandas, Polars"),
    ):
        with pytest.raises(DeftstreamError, match=cause):
            pipeline.score(bad, home="h")
    with pytest.raises(DeftstreamError, match="Did you mean amount"):
        pipeline.init(table, home="other", amont="amt")
