from deftstream.streams.ingest.serde import Decoder, FieldMapping
from tests.support import batch, edge


def test_connects_time_beyond_the_year_9999_is_refused_only_where_it_is_mapped():
    fields = [{"field": "expiry", "name": "org.apache.kafka.connect.data.Timestamp"}]
    payload = edge("1", 5) | {"expiry": 253_402_300_800_000}
    messages = batch([{"schema": {"type": "struct", "fields": fields}, "payload": payload}])
    assert Decoder().decode("edges", messages).rows["time"].to_pylist() == [5_000_000]
    mapped = Decoder(mapping=FieldMapping(time="expiry")).decode("edges", messages)
    assert (len(mapped.rows), [each.reason for each in mapped.rejected]) == (0, ["invalid_field"])
