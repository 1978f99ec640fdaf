"""From an export with links to an explained score, with an aggregate that is added on the way."""

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from deftstream.streams.datasets import CardRings

AGGREGATE = """
[[aggregates]]
name = "cards"
by = "device"
how = "distinct"
of = "src"
over = "2d"
"""


def test_aggregate_is_added_to_a_stream_and_learnt_from_its_archive(cli, stream, mlflow_uri):
    rings = CardRings(days=16, edges_per_day=800).record()
    edges, links = rings.edges, rings.edges["links"]
    export = {name: edges[name] for name in ("id", "src", "dst", "amount")} | {
        "time": edges["time"].cast(pa.timestamp("us", "UTC")),
        "device": pc.list_element(links, 0),
        "ip": pc.list_element(links, 1),
        "is_fraud": rings.labels["label"],
    }
    pq.write_table(pa.table(export), "payments.parquet")
    cli.setenv({"DEFTSTREAM_STREAM__NAME": stream, "DEFTSTREAM_STORAGE__MLFLOW": mlflow_uri})
    cli.setenv({"DEFTSTREAM_TRAIN__SCORER": "trees", "DEFTSTREAM_TREES__ROUNDS": "10"})
    cli.setenv({"DEFTSTREAM_HISTORY__FEATURES": "paper"})  # so only the aggregate shows a ring
    cli.json("init", "payments.parquet", "--links", "device,ip", "--label-delay", "1h")
    cli.json("train", "payments.parquet", "--promote")
    cli.json("backfill", "payments.parquet")
    [first] = cli.json("query", "SELECT links FROM edges WHERE id = '1'")
    assert first["links"] == links[0].as_py()

    with (cli.home / "deftstream.toml").open("a") as file:
        file.write(AGGREGATE)
    cli.json("train", "--promote")
    later = pa.table(export | {"id": pc.binary_join_element_wise("later", edges["id"], "-")})
    moved = pc.add(later["time"], pa.scalar(16 * 86_400, pa.duration("s")))
    pq.write_table(later.set_column(4, "time", moved), "later.parquet")
    cli.json("backfill", "later.parquet")
    assert cli.json("verify")["differences"] == []
    [top] = cli.json("query", "SELECT id FROM scores WHERE model = '2' ORDER BY -score, id LIMIT 1")
    assert "distinct payers used this device in 2 days" in cli.run("explain", top["id"]).out

    cli.setenv({"DEFTSTREAM_EDGES__LINKS": '["device"]', "DEFTSTREAM_EDGES__REQUIRED": "[]"})
    assert "edges.links was ['device', 'ip']" in cli.refusal("verify")
