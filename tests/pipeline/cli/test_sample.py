from deftstream.streams.records import Topics
from tests import plain_client


def test_sample_shows_what_a_mapping_makes_of_the_topic(cli, cluster, stream):
    cluster.create_topics(topics := Topics().of(stream), 1)
    payment = {"payment": {"id": 7, "minor": 1999}, "src": "a", "dst": "b", "time": 1_700_000_000}
    plain_client.send(
        cluster.bootstrap, topics.edges, [payment, {"src": "a", "dst": "b", "time": 1}]
    )
    settings = {"KAFKA__BOOTSTRAP": cluster.bootstrap, "TOPICS__EDGES": topics.edges}
    settings |= {"EDGES__MESSAGE__ID": "payment.id", "EDGES__MESSAGE__AMOUNT": "payment.minor"}
    cli.setenv({f"DEFTSTREAM_{key}": value for key, value in settings.items()})
    rejection = "Rejected 1 as missing_field: 'an edge needs payment.id'"
    found = cli.json("sample")
    assert [(each["input"], each["records"]) for each in found.pop("topics")] == [("edges", 1)]
    assert found == {
        **{"messages": 2, "edges": 1, "rejected": 1, "notes": [rejection]},
        "examples": [
            {
                "id": "7",
                "src": "a",
                "dst": "b",
                "time": "2023-11-14T22:13:20.000000Z",
                "amount": 1999,
            }
        ],
    }

    mistakes = {"MESSAGE__AMOUNT": "cents", "MESSAGE__TIME_UNIT": "ms", "CATEGORIES": '["channel"]'}
    mistakes |= {
        "FILE__SRC": "customer",
        "FILE__SRC_PREFIX": "customer:",
        "MESSAGE__SRC_PREFIX": "c:",
        "MESSAGE__DST_PREFIX": "t:",
    }
    cli.setenv({f"DEFTSTREAM_EDGES__{key}": value for key, value in mistakes.items()})
    said = cli.run("sample").out
    for warning in (
        "has cents",
        "has features.channel",
        "around 1970",
        "lack the file's prefixes",
        "dst_prefix is empty",
    ):
        assert warning in said
