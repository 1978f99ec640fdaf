"""Live account ids that lack the prefixes of the file that the stream was started from."""

import json

import pytest

from deftstream.pipeline.config.home import Home
from deftstream.pipeline.operations.mapping_checks import find_prefix_mismatch
from deftstream.pipeline.registry.registry import Registry
from deftstream.pipeline.runtime.codecs import decoder_for
from deftstream.pipeline.runtime.sources.homes import initialise
from tests.rig import ORIGIN
from tests.support import batch, config_of, edge, register

PREFIXES = {"src_prefix": "customer:", "dst_prefix": "terminal:"}
BARE, PREFIXED, REFUND = ("1", "2"), ("customer:1", "terminal:2"), ("terminal:2", "customer:1")
REMEDY = 'src_prefix = "customer:" and dst_prefix = "terminal:" under [edges.message]'


def edges(*ends, first=0):
    return [edge(str(n), ORIGIN + n, src=src, dst=dst) for n, (src, dst) in enumerate(ends, first)]


@pytest.mark.parametrize(
    ("ends", "message", "ongoing"),
    [
        ([BARE], {}, True),
        ([("customer:1", "2")], {}, True),
        ([PREFIXED, REFUND], {}, None),
        ([BARE], PREFIXES, None),
        ([PREFIXED], PREFIXES, True),  # twice over
        ([BARE], {"src_prefix": "terminal:", "dst_prefix": "customer:"}, True),
        ([BARE, BARE, PREFIXED], {}, False),  # the producer has been mended
        ([BARE, PREFIXED, BARE, PREFIXED], {}, True),  # one of two producers has
        ([], {}, None),
    ],
)
def test_evidence_decides(ends, message, ongoing):
    config = config_of(edges={"file": PREFIXES, "message": message})
    decoded = decoder_for(config).decode("edges", batch(edges(*ends)))
    mismatch = find_prefix_mismatch(decoded.rows, config)
    assert (mismatch and mismatch.ongoing) == ongoing


def test_worker_warns_once_of_a_few_edges_and_not_of_prefixed_ones(rig, caplog):
    rig.configure(sections={"edges": {"file": PREFIXES}})
    rig.send(*edges(PREFIXED, REFUND))
    rig.work()
    assert "prefix" not in caplog.text
    rig.send(*edges(BARE, BARE, first=2))
    rig.work()
    assert caplog.text.count(REMEDY) == 1


def test_status_sample_and_backfill_warn_until_it_is_mended(cli, rig, mlflow_uri):
    def warned():
        topics = json.loads(cli.run("status", "--json").out)["parts"]["topics"]
        in_sample = REMEDY in " ".join(cli.json("sample")["notes"])
        assert (topics["state"] == "warning") == (REMEDY in topics["cure"]) == in_sample
        return in_sample

    settings = {"stream": {"name": rig.stream}, "storage": {"mlflow": mlflow_uri}}
    settings |= {"kafka": {"bootstrap": rig.cluster.bootstrap}, "edges": {"file": PREFIXES}}
    initialise(home := Home(cli.home), rig.recording, settings)
    registry = Registry(home, home.config())
    registry.promote(register(registry, rig.model))
    rig.send()
    assert not warned()
    rig.send(*edges(BARE, BARE))
    assert warned()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("deftstream.pipeline.runtime.backfill.Backfill.run", lambda *_: ())
        assert REMEDY in cli.run("backfill", "simulated").err
        for name, value in PREFIXES.items():
            patch.setenv(f"DEFTSTREAM_EDGES__MESSAGE__{name.upper()}", value)
        assert not warned()
        assert "prefix" not in cli.run("backfill", "simulated").err
    rig.send(*edges(PREFIXED, first=2))
    assert not warned()


@pytest.mark.parametrize(("flags", "noted"), [([], True), (["--src-prefix", ""], False)])
def test_init_says_that_live_ids_need_the_prefixes(cli, tmp_path, flags, noted):
    rows = [f"{n % 7},{n % 5},2024-01-{n + 1:02}T00:00:00Z" for n in range(28)]
    (tmp_path / "a.csv").write_text("\n".join(["customer_id,terminal_id,time", *rows]))
    assert (REMEDY in " ".join(cli.json("init", "a.csv", *flags)["notes"])) == noted
