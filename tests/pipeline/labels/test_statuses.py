"""Labels that are open, unknown, withdrawn or undated, from files and from topics."""

import json
import tomllib
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from deftstream.models.core import UNLABELLED, LabelCounts
from deftstream.pipeline.cli.options import open_with_source
from deftstream.pipeline.labels import Subjects
from deftstream.pipeline.lifecycle.training import RecordedTrainingSource, ground_truth
from deftstream.pipeline.sources import decoder_for, encoder_for
from deftstream.streams.datasets import Recording
from deftstream.streams.records import columns
from tests.support import STEPS, batch, config_of, history_for, table

OPEN = ["pending", "under_review", "Under Review", "NEEDS-RESPONSE", "warning_under_review", "open"]
SILENT = ["", " ", "unknown", "N/A", "?"]
EVERYTHING = '[[rules]]\nname = "all"\nwhen = "amount > 0"\naction = "block"\n'


def payments(column=None, labels=()):
    """100 of them, on 10 days."""
    given = dict(enumerate(labels))
    rows = (
        f"pay_{n},c{n % 7},m{n % 5},2024-03-{n // 10 + 1:02}T{n % 10 + 8:02}:00:00Z,5"
        + (f",{given.get(n, '')}" if column else "")
        for n in range(100)
    )
    header = "payment_id,src,dst,time,amount" + (f",{column}" if column else "")
    Path("payments.csv").write_text("\n".join([header, *rows]))


def rule_test(cli, *flags):
    (cli.home / "rules.toml").write_text(EVERYTHING)
    return cli.json("rules", "test", "payments.csv", *flags)["rules"][0]["fired"]


def labels_of(source, config):
    """The label that holds for the first edge, and each that history took for it."""
    past = RecordedTrainingSource(source, config.spec)
    steps = list(map(history_for(config).advance, past.windows()))
    first = Subjects.of(steps[0].context.window.edges[:1])
    applied = pa.concat_tables(each.context.applied_labels for each in steps)
    return ground_truth(past, config).held_for(first).labels.item(), applied["label"].to_pylist()


@pytest.mark.parametrize("at_init", [True, False])
@pytest.mark.parametrize("frauds", ["payment_id\npay_3\n", "payment_id,is_fraud\npay_3,yes\n"])
def test_a_rule_that_blocks_everything_has_the_precision_of_guessing(cli, frauds, at_init):
    payments()
    Path("frauds.csv").write_text(frauds)
    cli.json("init", "payments.csv", "--labels", "frauds.csv")
    if not at_init:
        config = cli.home / "deftstream.toml"
        config.write_text(config.read_text().replace('unlabelled = "licit"', ""))
    assert rule_test(cli)["precision"] == 0.01
    printed = cli.run("rules", "test", "payments.csv").out
    assert "0.010" in printed and "nobody has labelled count as licit" in printed


@pytest.mark.parametrize(
    ("reports", "counted"),
    [
        ("pay_3,2024-04-01", (1, 0, 99)),
        ("pay_3,2024-03-06\npay_80,2024-03-10", (1, 1, 49)),
    ],
    ids=["reports go on after the payments", "they end together"],
)
def test_payments_that_are_too_young_for_their_reports_count_for_nothing(cli, reports, counted):
    payments()
    Path("frauds.csv").write_text(f"payment_id,reported_at\n{reports}\n")
    cli.json("init", "payments.csv", "--labels", "frauds.csv", "--window", "1d")
    fired = rule_test(cli)
    assert (fired["frauds"], fired["young_frauds"], fired["licit"]) == counted


@pytest.mark.parametrize("in_row", [False, True])
def test_an_open_dispute_has_no_label_and_undisputed_payments_are_licit(cli, in_row):
    statuses = ["lost", "Lost", *["won"] * 12, *OPEN]
    payments("dispute" if in_row else None, statuses)
    listed = "".join(f"dp_{n},pay_{n},{status}\n" for n, status in enumerate(statuses))
    Path("disputes.csv").write_text(f"id,payment_id,state\n{listed}")
    flags = [] if in_row else ["--labels", "disputes.csv"]
    if not in_row:
        assert "list their values in --illicit" in cli.refusal("init", "payments.csv", *flags)
    cli.json("init", "payments.csv", *flags, "--illicit", "lost")
    fired = rule_test(cli)
    assert (fired["frauds"], fired["licit"], fired["undecided"]) == (2, 92, len(OPEN))


@pytest.mark.parametrize("form", ["csv", "jsonl", "parquet"])
def test_only_a_null_or_a_withdrawal_in_a_file_withdraws_a_fraud(cli, form):
    payments()

    def after(later):
        dated = (("fraud", "2024-03-03"), (later, "2024-03-05"))
        rows = [{"payment_id": "pay_0", "label": word, "known_at": at} for word, at in dated]
        if form == "parquet":
            pq.write_table(pa.Table.from_pylist(rows), f"labels.{form}")
        elif form == "jsonl":
            Path(f"labels.{form}").write_text("\n".join(map(json.dumps, rows)))
        else:
            lines = [
                rows[0],
                *(["NULL" if each is None else each for each in row.values()] for row in rows),
            ]
            Path(f"labels.{form}").write_text("\n".join(map(",".join, lines)))
        if not cli.home.exists():
            cli.json("init", "payments.csv", "--labels", f"labels.{form}", "--window", "1d")
        _, source, config = open_with_source(cli.home, "payments.csv", {})
        return labels_of(source, config)

    for later in ("pending", "unknown", ""):
        assert after(later) == (1, [1]), later
    for later in (None, "withdrawn"):
        assert after(later) == (UNLABELLED, [1, None]), later


@pytest.mark.parametrize("repeats", [1, 1_100])  # a large batch is read by columns
@pytest.mark.parametrize("illicit", [None, ["lost"]])
def test_only_a_null_or_a_withdrawal_on_a_topic_withdraws_a_fraud(illicit, repeats):
    config = config_of(STEPS, labels={"message": {"illicit": illicit}})
    edges = table("edges", ["id", "src", "dst", "time"], [("t", "a", "b", 0), ("u", "a", "b", 5)])

    def after(later):
        dated = (("lost" if illicit else "fraud", 1), (later, 3))
        sent = [{"kind": "edge", "id": "t", "label": word, "known_at": at} for word, at in dated]
        decoded = decoder_for(config).decode("labels", batch(sent * repeats, "labels"))
        assert not decoded.rejected
        return labels_of(Recording("a topic", edges, decoded.rows), config)

    for later in (*OPEN, *SILENT):
        assert after(later) == (1, [1]), later
    for later in (None, "withdrawn"):
        assert after(later) == (UNLABELLED, [1, None]), later


def test_a_replay_keeps_labels_open_and_undated():
    config = config_of(STEPS)
    rows = columns.build(
        "labels",
        kind=["edge"] * 4,
        id=list("abcd"),
        label=[1, None, None, None],
        known_at=[1, 2, 3, 4],
        undecided=[None, "open", "unknown", None],
        undated=[True, None, None, None],
    )
    sent = encoder_for(config).inputs("labels", rows)
    assert sent[-1] == b'{"kind":"edge","id":"d","label":null,"known_at":4}'
    assert decoder_for(config).decode("labels", batch(sent, "labels")).rows == rows


@pytest.mark.parametrize("column", ["Labels", "has_cbk", "fraud_ind", "IsChargeback"])
def test_undated_labels_count_but_stay_out_of_history(cli, column):
    def read():
        _, source, config = open_with_source(cli.home, "payments.csv", {})
        return labels_of(source, config)

    payments(column, [1, *[0] * 99])
    cli.json("init", "payments.csv")
    assert read() == (1, [])

    config = cli.home / "deftstream.toml"
    assert tomllib.loads(config.read_text())["labels"]["file"]["label"] == column

    cli.json("init", "payments.csv", "--label-delay", "2d", "--force")
    assert read() == (1, [1, *[0] * 99])


def test_a_declined_payment_that_nobody_reports_is_not_licit(cli):
    payments("status", ["declined"] * 20 + ["completed"] * 80)
    with Path("payments.csv").open("a") as file:
        file.write("\npay_99,c1,m4,2024-03-10T17:00:01Z,5,reversed")
        file.write("\npay_100,c1,m4,2024-03-10T18:00:00Z,5,pending")
        file.write("\npay_100,c1,m4,2024-03-10T18:00:01Z,5,declined")
    Path("frauds.csv").write_text("payment_id\npay_3\npay_30\n")
    cli.json("init", "payments.csv", "--labels", "frauds.csv", "--window", "1d")
    fired = rule_test(cli)
    assert (fired["frauds"], fired["licit"]) == (2, 79)

    _, source, config = open_with_source(cli.home, "payments.csv", {})
    past, history = RecordedTrainingSource(source, config.spec), history_for(config)
    truth = ground_truth(past, config)
    examples = [truth.example(history.advance(each).context, None) for each in past.windows()]
    counts = LabelCounts.of(examples)
    assert (counts.labelled, counts.missing) == (2, 79)
