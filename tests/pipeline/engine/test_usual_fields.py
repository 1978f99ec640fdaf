from deftstream.pipeline.engine import lacking_in_any, optional_fields
from deftstream.pipeline.engine.training_rows import optional_values
from deftstream.pipeline.sources import decoder_for
from deftstream.streams.ingest.serde import DecodedEdge
from deftstream.streams.records import Batch
from tests.rig import ORIGIN
from tests.support import as_bytes, config_of, edge


def test_a_table_and_an_edge_lack_the_same_fields():
    config = config_of(edges={"features": ["a", "b"], "categories": ["c"], "links": ["d", "e"]})
    records = [
        edge("1", ORIGIN, amount=0, features={"a": 0, "b": 1, "c": "x"}, links={"d": "p"}),
        edge("2", ORIGIN, amount=5, features={"a": 1, "c": "y"}, links={"d": "q", "e": "r"}),
    ]
    batch = Batch("edges", 0, range(2), list(map(as_bytes, records)))
    edges, names = decoder_for(config).decode("edges", batch).rows, config.edge_features
    for each, lacking in zip(DecodedEdge.rows_of(edges), "eb", strict=True):
        values = zip(optional_fields(names), optional_values(each), strict=True)
        assert [name for name, value in values if value is None] == [lacking]
    assert lacking_in_any(edges, names) == {"b", "e"}
    assert lacking_in_any(edges.slice(0, 0), names) == set()
