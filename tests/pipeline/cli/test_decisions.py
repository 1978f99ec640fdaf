"""From an export to thresholds in money, rules, and scores at arrival."""

import csv
import json

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tests.commands import QUICK

pytestmark = pytest.mark.slow

RULES = """
[[rules]]
name = "large"
when = "amount > 200"
action = "block"

[[rules]]
name = "small"
when = "amount < 10"
action = "allow"
shadow = true
"""


@pytest.fixture
def export(cli, recording, stream, mlflow_uri):
    edges, labels = recording.edges, recording.labels["label"]
    rows = {name: edges[name] for name in ("id", "src", "dst", "amount")}
    rows |= {"time": edges["time"].cast(pa.timestamp("us", "UTC")), "is_fraud": labels}
    rows["old score"] = [
        None if n % 7 == 0 and not y else 900 * y + n % 50 for n, y in enumerate(labels.to_pylist())
    ]
    pq.write_table(table := pa.table(rows), "payments.parquet")
    cli.setenv(
        QUICK | {"DEFTSTREAM_STREAM__NAME": stream, "DEFTSTREAM_STORAGE__MLFLOW": mlflow_uri}
    )
    cli.setenv({"DEFTSTREAM_TRAIN__SCORER": "trees", "DEFTSTREAM_TREES__ROUNDS": "20"})
    cli.json("init", "payments.parquet", "--label-delay", "1h", "--window", "1d")
    return table.to_pylist()


def scored(cli, *flags):
    cli.json("score", "payments.parquet", "--out", "scores.parquet", *flags)
    return pq.read_table("scores.parquet")


def test_thresholds_change_without_training_and_outlast_retraining(cli, export):
    cli.setenv({"DEFTSTREAM_TRAIN__REFIT": "false"})  # so that validation is scored as it was
    trained = cli.json("train", "payments.parquet", "--split", "5/4", "--promote")
    assert trained["arrival"]["validation"]["pr_auc"] > 5 * trained["validation"]["base_rate"]
    at_close, at_arrival = scored(cli), scored(cli, "--at", "arrival")
    assert at_close.schema == at_arrival.schema and at_close["score"] != at_arrival["score"]

    flags = ("--review", "per_day=12", "--block", "per_day=2", "--promote")
    changed = cli.json("models", "threshold", "1", *flags)
    assert (changed["version"], changed["weights_of"]) == ("2", "1")
    for before, at in ((at_close, "close"), (at_arrival, "arrival")):
        after = scored(cli, "--at", at)
        assert after["score"] == before["score"]
        validation = [each["action"] for each in after[5 * 300 : 9 * 300].to_pylist()]
        assert (
            40 <= len(validation) - validation.count("allow") <= 48
            and validation.count("block") <= 8
        )

    costs = ("--review", "loss", "--review-cost", "3", "--at", "arrival")
    assert "Fraud money caught a day" in cli.run("models", "threshold", "2", *costs).out
    assert "needs a review_cost" in cli.refusal("models", "threshold", "2", "--review", "loss")
    assert "is no target" in cli.refusal("models", "threshold", "2", "--block", "95")
    assert "Give --review or --block" in cli.refusal("models", "threshold", "2")

    cli.json("backfill", "payments.parquet")
    cli.setenv({"DEFTSTREAM_GATE__MIN_ILLICIT": "5", "DEFTSTREAM_RETRAIN__PROMOTE": "manual"})
    live = cli.json("models", "threshold", "2", "--live", "--review", "per_day=20")
    assert 18 <= live["arrival"]["validation"]["alerts_per_day"] <= 20
    job = json.loads(cli.run("retrain", "--here", "--json").out)
    assert "At arrival it is" in job["detail"]
    [tags] = [
        each["tags"] for each in cli.json("models", "list") if each["version"] == job["version"]
    ]
    assert 8 <= float(tags["arrival_validation_alerts_per_day"]) <= 12
    assert float(tags["gate.champion_arrival_pr_auc"]) > 0

    quality = cli.json("quality", "--replay")
    rows = [each for each in export[9 * 300 : 19 * 300] if each["is_fraud"]]
    for figures in (quality["models"][0], quality["replayed"]["quality"]):
        at_stake = figures["money_caught"] + figures["money_missed"]
        assert at_stake == pytest.approx(sum(each["amount"] for each in rows))


def test_rules_are_checked_tested_and_applied_to_a_file(cli, export):
    assert "There is no" in cli.refusal("rules", "check")
    (rules := cli.home / "rules.toml").write_text(RULES)
    assert [each["name"] for each in cli.json("rules", "check")["rules"]] == ["large", "small"]
    large = [each for each in export if each["amount"] > 200]
    frauds = [each["amount"] for each in large if each["is_fraud"]]
    assert "There is no champion" in cli.run("rules", "test", "payments.parquet").out

    cli.json("train", "payments.parquet", "--split", "5/4", "--promote")
    rows = scored(cli, "--at", "arrival").to_pylist()
    assert [each["id"] for each in rows if each["action"] == "block"] == [
        each["id"] for each in large
    ]
    for each in rows:  # only a rule alerts on a row that the model has learnt
        alerting = ("block",) if each["in_sample"] else ("block", "review")
        assert each["alert"] == (each["action"] in alerting)
    report = cli.json("rules", "test", "payments.parquet")
    fired, beyond = (report["rules"][0][name] for name in ("fired", "beyond_model"))
    assert (fired["payments"], fired["frauds"]) == (len(large), len(frauds))
    assert fired["fraud_money"] == pytest.approx(sum(frauds))
    assert (
        beyond["payments"]
        == report["flagged"]["payments"] - report["flagged_by_model"]["payments"]
        > 0
    )
    assert report["rules"][1]["fired"]["payments"] == sum(each["amount"] < 10 for each in export)
    cli.json("backfill", "payments.parquet")
    assert "overrules model 1 at arrival" in cli.run("rules", "test").out

    for name in ("scores.csv", "scores.jsonl"):
        cli.json("score", "payments.parquet", "--out", name)
        with open(name) as file:  # noqa: PTH123
            written = list(csv.DictReader(file) if name.endswith("csv") else map(json.loads, file))
        assert [each["id"] for each in written if "large" in each["rules"]] == [
            each["id"] for each in large
        ]

    rules.write_text(RULES.replace("amount > 200", "amont > 200"))
    assert "line 4: rule 'large'" in cli.refusal("score", "payments.parquet", "--out", "x.csv")
    finding = json.loads(cli.run("status", "--json").out)["parts"]["rules"]
    assert finding["state"] == "warning" and "amont" in finding["detail"]


def test_evaluate_reports_arrival_money_and_the_users_own_score(cli, export):
    flags = ("evaluate", "payments.parquet", "--split", "8/4", "--baselines", "none", "--compare")
    results = cli.json(*flags, "old score")["results"]
    assert list(results) == ["trees", "arrival", "column old score"]
    assert results["column old score"]["pr_auc"]["mean"] == pytest.approx(1)
    at_stake = sum(each["amount"] for each in export[12 * 300 :] if each["is_fraud"])
    for figures in results.values():
        assert figures["money_caught"]["mean"] + figures["money_missed"]["mean"] == pytest.approx(
            at_stake
        )
    assert "--compare new cannot be used" in cli.refusal(*flags, "new")


def test_a_model_with_no_arrival_model_says_how_to_get_one(cli, export):
    cli.setenv({"DEFTSTREAM_ARRIVAL__ENABLED": "false"})
    assert cli.json("train", "payments.parquet", "--promote")["arrival"] is None
    assert "arrival.enabled" in cli.refusal(
        "score", "payments.parquet", "--out", "x.csv", "--at", "arrival"
    )
