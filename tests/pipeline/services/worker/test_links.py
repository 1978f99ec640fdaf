"""Links reach the archive alike from a replay of a file and from a user's own messages."""

import json

from deftstream.pipeline.query import query
from deftstream.streams.records import Topics
from tests import plain_client
from tests.rig import DAY, ORIGIN
from tests.support import edge

PAYMENTS = """id,customer,merchant,time,Device ID,sender
1,a,b,2024-01-01T10:00:00Z,007,10.0.0.1
2,a,c,2024-01-02T10:00:00Z,,10.0.0.1
3,d,b,2024-01-03T10:00:00Z,17,
"""
LINKS = [["007", "10.0.0.1"], [None, "10.0.0.1"], ["17", None]]


def test_init_guesses_no_other_role_for_a_link(cli, tmp_path):
    (file := tmp_path / "payments.csv").write_text(PAYMENTS)
    assert "--links" in cli.refusal("init", file, "--links", "phone")
    # `sender` would be guessed for the payer.
    edges = cli.json("init", file, "--links", "device_id,sender")["settings"]["edges"]
    assert (edges["links"], edges["file"]["src"]) == (["Device ID", "sender"], "customer")


def test_replay_and_sample(cli, cluster, stream, tmp_path):
    (file := tmp_path / "payments.csv").write_text(PAYMENTS)
    cli.json("init", file, "--links", "device_id,sender")
    cli.setenv({"DEFTSTREAM_KAFKA__BOOTSTRAP": cluster.bootstrap})
    cli.setenv({"DEFTSTREAM_STREAM__NAME": stream, "DEFTSTREAM_KAFKA__PARTITIONS": "1"})
    cli.json("replay", file)
    sent = plain_client.values(cluster.bootstrap, Topics().of(stream).edges)
    assert [list(each["links"].values()) for each in sent if "id" in each] == LINKS
    assert [list(each["links"].values()) for each in cli.json("sample")["examples"]] == LINKS
    cli.setenv({"DEFTSTREAM_EDGES__MESSAGE__LINKS": '{sender = "net.ip"}'})
    assert "has net.ip. Check edges.message.links" in json.dumps(cli.json("sample")["notes"])


def test_worker_keeps_mapped_links_across_a_restart(rig):
    rig.configure(sections={"edges": {"links": ["ip"], "message": {"links": {"ip": "net.ip"}}}})
    rig.model = None  # which was trained without links
    rig.send(edge("1", ORIGIN, net={"ip": 17}), {"watermark": ORIGIN, "hold": True})
    rig.work()
    assert not len(query(rig.archive, "FROM edges"))
    rig.send(edge("2", ORIGIN + 1), {"watermark": ORIGIN + DAY})
    rig.work()
    assert query(rig.archive, "FROM edges ORDER BY id")["links"].to_pylist() == [["17"], [None]]
