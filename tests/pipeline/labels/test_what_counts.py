"""One rule says what counts as licit, behind every figure."""

from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pytest

from deftstream.models.core import LabelCounts
from deftstream.pipeline.archive import Archive
from deftstream.pipeline.labels import LabelCensus, presumes_licit
from deftstream.pipeline.lifecycle.monitoring import as_labels_show, measure
from deftstream.pipeline.lifecycle.retraining import RetrainingDataset, run_gate
from deftstream.pipeline.lifecycle.training import (
    ArchiveTrainingSource,
    RecordedTrainingSource,
    run_rule_test,
    with_delay_of,
)
from deftstream.pipeline.query import query
from deftstream.streams.datasets import Simulation, edge_labels
from deftstream.streams.records import DAY
from tests.support import config_for, config_of, policy_of, stream_into

DAYS, DELAY = 36, 6


def census(illicit, licit, missing, labelled_alerts=0, missing_alerts=0):
    return LabelCensus(
        LabelCounts(np.array([licit, illicit]), missing),
        LabelCounts(np.array([labelled_alerts, 0]), missing_alerts),
    )


@pytest.mark.parametrize(
    ("periods", "validation", "presumed"),
    [
        pytest.param([census(1, 0, 99)], {}, True, id="chargebacks"),
        pytest.param([census(1, 0, 0), census(0, 0, 9)], {}, True, id="a window of one fraud"),
        pytest.param([census(30, 70, 9_900)], {}, True, id="verdicts"),
        pytest.param([census(2, 98, 9_900, 90, 10)], {}, True, id="verdicts on poor alerts"),
        pytest.param([census(2, 98, 9_900)], {"presumed_licit": 1}, True, id="as the fit found"),
        pytest.param([census(9, 891, 0), census(3, 7, 290)], {}, True, id="after a full export"),
        pytest.param([census(0, 0, 100)], {"presumed_licit": 1}, False, id="no label at all"),
        pytest.param([census(10, 990, 0), census(0, 0, 900)], {}, False, id="labels that are late"),
        pytest.param([census(2, 98, 9_900, 1, 99)], {}, False, id="a fair sample"),
        pytest.param([census(20, 80, 9_900)], {"base_rate": 0.2}, False, id="one rich in fraud"),
        pytest.param([census(4_545, 42_019, 157_205)], {}, False, id="Elliptic"),
    ],
)
def test_unlabelled_rows_are_licit_where_labels_are_a_selection(periods, validation, presumed):
    assert presumes_licit(periods, config_of(), validation) == presumed
    assert presumes_licit(periods, config_of(labels={"unlabelled": "licit"}), validation)


@pytest.fixture(scope="module")
def world():
    return Simulation(days=2 * DAYS, edges_per_day=300).record()


def reported(world, delay):
    """Its first days, with only their frauds labelled. Reports end with the payments."""
    edges = world.edges[: 300 * DAYS]
    frauds = edges.filter(pc.equal(world.labels["label"][: len(edges)], 1))
    delays = np.random.default_rng(0).integers(0, delay, len(frauds), endpoint=True)
    labels = edge_labels(frauds, np.ones(len(frauds), bool), delays)
    labels = labels.filter(pc.field("known_at") <= edges["time"][-1].as_py())
    return replace(world, edges=edges, labels=labels)


@pytest.fixture(scope="module")
def issuer(world, eager_model, tmp_path_factory):
    """A stream of chargebacks, under a config that says nothing of them."""
    config, chargebacks = config_for(world), reported(world, DELAY * DAY)
    archive = Archive(str(tmp_path_factory.mktemp("archive")), config.axis)
    stream_into(archive, chargebacks, config, eager_model)
    return archive, config, chargebacks


def test_the_delay_is_measured_alike_from_a_file_and_from_its_archive(issuer):
    archive, config, chargebacks = issuer
    sources = (
        RecordedTrainingSource(chargebacks, config.spec),
        ArchiveTrainingSource.open(archive, config),
    )
    measured = [as_labels_show(archive, config), *(with_delay_of(s, config) for s in sources)]
    assert [each.labels.mature_after for each in measured] == [f"{DELAY}d"] * 3


def test_no_delay_is_measured_if_it_is_set_or_labels_are_complete_or_prompt(world, issuer):
    archive, config, _ = issuer
    told = config_for(world, labels={"mature_after": "2d"})
    assert as_labels_show(archive, told).labels.mature_after == "2d"
    for source in (world, reported(world, DAY)):
        assert with_delay_of(RecordedTrainingSource(source, config.spec), config) is config


def test_quality_the_gate_and_the_rule_test_count_the_same_rows(issuer, eager_model, tmp_path):
    archive, config, _ = issuer
    rows = query(
        archive,
        f"""SELECT "window", alert, id IN (SELECT id FROM labels) AS fraud FROM scores
        WHERE "window" < {DAYS - DELAY}""",
    )
    unseen = rows.filter(pc.field("window") >= 9)
    alerts = unseen.filter(unseen["alert"])

    report = measure(archive, config)
    [live] = report.models
    assert (report.presumed_licit, live.labelled) == (True, len(unseen))
    assert live.precision == pytest.approx(pc.mean(alerts["fraud"].cast(pa.int8())).as_py())

    gate, _ = run_gate(RetrainingDataset(archive, config, tmp_path), eager_model, None, config)
    first, end = map(int, gate.windows.split(":"))
    [same] = measure(archive, config, end - first).models
    assert (gate.presumed_licit, end) == (True, DAYS - DELAY)
    assert (gate.illicit + gate.licit, gate.illicit) == (same.labelled, same.illicit)

    source, policy = ArchiveTrainingSource.open(archive, config), policy_of(config, "amount > 0")
    [rule] = run_rule_test([source], config, policy, None).rules
    assert rule.fired.precision == pytest.approx(pc.mean(rows["fraud"].cast(pa.int8())).as_py())
    assert (rule.fired.payments, rule.fired.undecided) == (300 * DAYS, 300 * DELAY)
