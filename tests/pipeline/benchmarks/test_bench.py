"""The benchmark must run and add up. How fast anything is, no test judges."""

from dataclasses import replace

import psutil
import pytest

from deftstream.pipeline.benchmarks import Workload, aggregates, run
from deftstream.pipeline.benchmarks.model import PreviewQuality, measure_preview_quality
from deftstream.streams.errors import BrokerError
from deftstream.streams.records import columns
from tests.support import config_for, until


@pytest.fixture
def bench(cli, kafka_jars, monkeypatch, tmp_path):
    """Runs some parts small, in a home that must not be touched. Gives the JSON and the text."""

    def bench(parts):
        run_bench, results, children = run.run_bench, [], set(psutil.Process().children())
        cli.home.mkdir()
        cli.setenv({"DEFTSTREAM_STORAGE__ARCHIVE": str(cli.home / "theirs")})
        monkeypatch.setenv("DEFTSTREAM_DATA", str(tmp_path))
        monkeypatch.setattr(
            "deftstream.streams.datasets.original_files.cache_folder", lambda: tmp_path
        )
        monkeypatch.setattr(
            "deftstream.pipeline.benchmarks.run_bench",
            lambda *a: results.append(run_bench(*a)) or results[0],
        )
        found = cli.json("bench", "--only", parts, "--scale", 0.002, "--repeats", 1)
        assert list(tmp_path.rglob("*")) == [cli.home]
        left = set(psutil.Process().children()) - children
        assert all(each.status() == psutil.STATUS_ZOMBIE for each in left)
        monkeypatch.setattr("deftstream.pipeline.benchmarks.run_bench", lambda *_: results[0])
        return found, cli.run("bench").out

    return bench


@pytest.mark.long
def test_ratios_are_those_of_the_figures_beside_them(bench):
    pytest.importorskip("quixstreams")
    found, text = bench("model,stages,throughput,preview-quality")
    rates, ratios = found["throughput"], found["ratios"]
    assert rates["deftstream"]["edges"] == rates["quix"]["edges"] == 8_000
    for peer in ("faust", "quix"):
        assert ratios[peer] == rates["deftstream"]["edges_per_s"] / rates[peer]["edges_per_s"]
    assert ratios["avro"] == rates["avro"]["edges_per_s"] / rates["deftstream"]["edges_per_s"]
    assert ratios["quix_features_v1"] * rates["quix"]["edges_per_s"] == pytest.approx(
        rates["features_v1"]["edges_per_s"]
    )
    assert ratios["model_cpu"] == found["model_cpu"]["ours"]["ratio"]
    usual, set_1, larger, more, _, hub = found["stages"].values()
    assert set_1["window_edges"] == hub["window_edges"] == usual["window_edges"]
    assert hub["accounts"] > 20 * usual["window_edges"]
    assert larger["window_edges"] == 10 * usual["window_edges"]
    assert more["accounts"] == pytest.approx(10 * usual["accounts"], rel=0.01)
    assert found["memory"] is found["preview_quality"] is None
    assert "Not measured: preview-quality" in found["notes"][-1]
    assert f"{ratios['quix']:.2f}×" in text


@pytest.mark.long
def test_memory_and_latencies_are_measured(bench):
    found, text = bench("latency,memory,age,previews")
    young, old = found["age"]
    assert young["commits"] < old["commits"] and min(old["seconds"].values()) > 0
    assert 0.1 < found["memory"]["peak_gb"] < 10
    assert found["latency"]["measured"] == 10
    assert 0 < found["previews"]["measured"] <= found["previews"]["sent"]
    assert 0 < found["previews"]["p50_ms"] <= found["previews"]["p99_ms"]
    assert f"p99 {found['latency']['p99_ms']:.0f} ms" in text


@pytest.mark.long
def test_a_large_history_is_scored_recovered_and_served(bench):
    found, text = bench("large-history")
    large = found["large_history"]
    assert (large["accounts"], large["edges"]) == (20_000, 200_000)
    assert large["disk_gb"] > 200_000 * 64 / 1e9 and min(large.values()) > 0
    assert f"{large['recovery_s']:.1f} s" in text


@pytest.mark.long
def test_commands_pages_and_functions_are_timed(bench):
    found, text = bench("interfaces")
    [small] = found["interfaces"]
    assert {"init", "score", "score --at arrival", "forget"} <= small["commands"].keys()
    assert small["commands"]["train --help"]["cpu_s"] < small["commands"]["train"]["cpu_s"]
    assert 0.1 < small["python"]["MLflow's model"]["peak_gb"] < 10
    assert f"{small['pages_cpu_s']['/alert/explanation']:.2f}" in text


def test_part_that_fails_costs_only_its_own_figures(cli, monkeypatch):
    def fail(*_):
        raise BrokerError("It broke.")

    monkeypatch.setattr(run, "_model", fail)
    monkeypatch.setattr(run, "_preview_quality", lambda _: PreviewQuality("a test", 1, 0.25, 0.5))
    result = cli.run("bench", "--only", "preview-quality,model")
    assert result.code == 1
    assert "Not measured: model. It broke." in result.out
    assert "PR-AUC 0.250" in result.out


@pytest.mark.parametrize(
    ("arguments", "message"), [(["--only", "speed"], "not one of"), (["--scale", "nan"], "above 0")]
)
def test_mistakes_are_named(cli, arguments, message):
    assert message in cli.refusal("bench", *arguments)


def test_payments_spread_over_more_accounts_keep_their_shape():
    workload = Workload()
    payments, account_history = workload.payments(2, 400), workload.account_history(5_000)
    moved = workload.spread_over(payments, 5_000)
    first, second = (set(columns.array(moved[n : n + 400], "src")) for n in (0, 400))
    assert len(first) == len(payments[:400]["src"].unique())
    assert first.isdisjoint(second)
    assert first | second <= set(columns.array(account_history, "src"))


def test_previews_are_judged_on_the_test_windows_only(recording, model):
    config, end = config_for(recording), model.metadata.fitted.stop
    short = replace(until(recording, config, end + 1), labels=recording.labels)
    quality = measure_preview_quality(short, config, model)
    assert quality.edges == 300
    assert 0 < quality.preview_pr_auc != quality.final_pr_auc


@pytest.mark.parametrize("how", ["sum", "distinct"])
def test_an_aggregates_cost_is_measured(how, monkeypatch):
    monkeypatch.setattr(aggregates, "_EDGES_IN_FRAME", 200)
    micros, size = aggregates.measure(how, payers=10, window_edges=100)
    assert micros > 0 and size > 8 * aggregates.LATE_DAYS  # each kept edge has its time
