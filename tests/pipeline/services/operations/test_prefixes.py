"""Live account ids that lack the prefixes of the file that the stream was started from."""

import json

import pytest

from deftstream.pipeline.config import Home
from deftstream.pipeline.lifecycle.registry import Registry
from deftstream.pipeline.services.operations.mapping_checks import find_prefix_mismatch
from deftstream.pipeline.sources import decoder_for, initialise
from tests.rig import ORIGIN
from tests.support import batch, config_of, edge, register

PREFIXES = {"src_prefix": "customer:", "dst_prefix": "terminal:"}
BARE, PREFIXED, REFUND = ("1", "2"), ("customer:1", "terminal:2"), ("terminal:2", "customer:1")
REMEDY = "Clear src_prefix and dst_prefix under [edges.message]"
TWICE = {"file": PREFIXES, "message": PREFIXES}


def edges(*ends, first=0):
    return [edge(str(n), ORIGIN + n, src=src, dst=dst) for n, (src, dst) in enumerate(ends, first)]


@pytest.mark.parametrize(
    ("ends", "message", "ongoing"),
    [
        ([BARE, ("customer:1", "2"), PREFIXED, REFUND], {}, None),
        ([BARE], PREFIXES, None),
        ([PREFIXED], PREFIXES, True),  # twice over
        ([BARE], {"src_prefix": "terminal:", "dst_prefix": "customer:"}, True),
        ([PREFIXED, PREFIXED, BARE], PREFIXES, False),  # the producer has been mended
        ([PREFIXED, BARE, PREFIXED, BARE], PREFIXES, True),  # one of two producers has
        ([], PREFIXES, None),
    ],
)
def test_evidence_decides(ends, message, ongoing):
    config = config_of(edges={"file": PREFIXES, "message": message})
    decoded = decoder_for(config).decode("edges", batch(edges(*ends)))
    mismatch = find_prefix_mismatch(decoded.rows, config)
    assert (mismatch and mismatch.ongoing) == ongoing


@pytest.mark.parametrize("copies", [1, 1_000])
def test_an_id_gets_the_files_prefix_unless_it_has_one(copies):
    decoder = decoder_for(config_of(edges={"file": PREFIXES}))
    ends = [BARE, ("customer:1", "2"), PREFIXED, REFUND, ("1" * 510, "2")] * copies
    decoded = decoder.decode("edges", batch(edges(*ends)))
    found = [(each["src"], each["dst"]) for each in decoded.rows.to_pylist()]
    assert found == [PREFIXED, PREFIXED, PREFIXED, REFUND] * copies
    assert ["with its prefix" in each.detail for each in decoded.rejected] == [True] * copies


def test_worker_warns_once_of_a_few_edges_and_not_of_sound_ones(rig, caplog):
    rig.configure(sections={"edges": TWICE})
    rig.send(*edges(BARE, BARE))
    rig.work()
    assert "prefix" not in caplog.text
    rig.send(*edges(PREFIXED, PREFIXED, first=2))
    rig.work()
    assert caplog.text.count(REMEDY) == 1


def test_status_sample_and_backfill_warn_until_it_is_mended(cli, rig, mlflow_uri):
    def warned():
        topics = json.loads(cli.run("status", "--json").out)["parts"]["topics"]
        in_sample = REMEDY in " ".join(cli.json("sample")["notes"])
        assert (topics["state"] == "warning") == (REMEDY in topics["remedy"]) == in_sample
        return in_sample

    settings = {"stream": {"name": rig.stream}, "storage": {"mlflow": mlflow_uri}}
    settings |= {"kafka": {"bootstrap": rig.cluster.bootstrap}, "edges": TWICE}
    initialise(home := Home(cli.home), rig.recording, settings)
    registry = Registry(home, home.config())
    registry.promote(register(registry, rig.model))
    rig.send()
    assert not warned()
    rig.send(*edges(PREFIXED, PREFIXED))
    assert warned()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("deftstream.pipeline.maintenance.backfill.Backfill.run", lambda *_: ())
        assert REMEDY in cli.run("backfill", "simulated").err
        for name in PREFIXES:
            patch.setenv(f"DEFTSTREAM_EDGES__MESSAGE__{name.upper()}", "")
        assert not warned()
        assert "prefix" not in cli.run("backfill", "simulated").err
    rig.send(*edges(BARE, first=2))
    assert not warned()
