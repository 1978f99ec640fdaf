import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given, settings, strategies as st

from deftstream.pipeline.engine import REASONS, SCORES
from deftstream.streams.ingest.serde import Encoder, encode
from deftstream.streams.records import Alert, Score, TimeAxis

text = st.sampled_from(["a", "é,", 'say "', "\\", "\n\x00", "\x7f\u2028"])
rows = st.fixed_dictionaries(
    {
        **dict.fromkeys(["id", "model"], text),
        **dict.fromkeys(["src", "dst"], text | st.none()),
        **dict.fromkeys(["alert", "late", "in_sample"], st.booleans()),
        **dict.fromkeys(["window", "shard"], st.integers(-1, 1)),
        **dict.fromkeys(["score", "threshold"], st.floats(0, 1)),
        "kind": st.just("edge"),
        "time": st.integers(-62_135_596_800 * 10**6, 253_402_300_799 * 10**6),
        "amount": st.floats(1e-9, 1e30) | st.sampled_from([None, 0.0, -0.0]),
    }
)


@pytest.mark.parametrize("axis", [TimeAxis(), TimeAxis("step")])
@settings(derandomize=True, deadline=None, max_examples=80)
@given(st.lists(rows, max_size=4))
def test_columns_give_the_bytes_that_the_records_would(axis, rows):
    table, rows = pa.Table.from_pylist(rows, SCORES)[1:], rows[1:]
    rows = [row | {"time": axis.format(np.array([row["time"]]))[0]} for row in rows]
    scores = [Score(**{name: row[name] for name in Score.__struct_fields__}) for row in rows]
    assert Encoder(axis).scores(table).to_pylist() == list(map(encode, scores))
    reasons = [[{"code": row["model"], "text": row["id"]}][: row["shard"] + 1] for row in rows]
    alerts = [
        Alert(**row, reasons=each, action="block", rules=['"r"'], previous=0.5)
        for row, each in zip(rows, reasons, strict=True)
    ]
    table = table.append_column("reasons", pa.array(reasons, REASONS))
    table = table.append_column("action", pa.repeat("block", len(table)))
    table = table.append_column("rules", pa.array([['"r"']] * len(table), pa.list_(pa.string())))
    table = table.append_column("previous", pa.repeat(0.5, len(table)))
    table = table.append_column("revised_in", pa.nulls(len(table), pa.int64()))
    assert Encoder(axis).alerts(table).to_pylist() == list(map(encode, alerts))
