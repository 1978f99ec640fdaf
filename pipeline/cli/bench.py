"""The `bench` command."""

import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from ...streams.errors import ConfigError
from ..benchmarks import PARTS, Part
from .options import DEFAULT_HOME, HomeOption, JsonOption, open_home
from .terminal import interrupt_on_signals, show, table

if TYPE_CHECKING:
    from ..benchmarks import BenchResults, Interfaces

_PEERS = {"faust": "A plain Faust agent", "quix": "Quix Streams"}


def bench(
    only: Annotated[
        str, typer.Option(metavar="A,B", help=f"Some of: {', '.join(PARTS)}.", show_default=False)
    ] = ",".join(PARTS),
    repeats: Annotated[int, typer.Option(metavar="N", min=1, help="Runs to a median.")] = 3,
    scale: Annotated[float, typer.Option(metavar="X", help="Shrink every size, for a trial.")] = 1,
    home_dir: HomeOption = DEFAULT_HOME,
    as_json: JsonOption = False,
) -> None:
    """Measure speed, latency and memory beside the peers, on a broker of its own."""
    wanted = {name.strip() for name in only.split(",")}
    if unknown := wanted - set(PARTS):
        raise ConfigError(f"--only: {min(unknown)!r} is not one of {', '.join(PARTS)}.")
    if not 0 < scale <= 1:
        raise ConfigError("--scale must be above 0, and at most 1.")
    interrupt_on_signals()
    home = open_home(home_dir)
    device = home.config().runtime.device
    parent = home.folder if home.folder.is_dir() else None

    from ..benchmarks import Workload, run_bench

    with tempfile.TemporaryDirectory(prefix="deftstream-bench-", dir=parent) as folder:
        parts: list[Part] = [part for part in PARTS if part in wanted]
        results = run_bench(Workload(scale, repeats, device), parts, Path(folder))
    sections = [table(["Measure", "Figure", "Against", "Ratio"], list(_rows(results)))]
    if costs := results.stages:
        stages = [
            [n, *(f"{c.stages_us[n]:.2f}" for c in costs.values())]
            for n in costs["usual"].stages_us
        ]
        sections.append(table(["µs an edge", *costs], stages))
    if sizes := results.interfaces:
        header = ["CPU seconds; peak", *(f"{each.rows:,} rows" for each in sizes)]
        sections.append(table(header, list(zip(*_costs(sizes), strict=True))))
    show(results, as_json, "\n\n".join([*sections, *results.notes]))
    if results.failed:
        raise typer.Exit(1)


def _costs(sizes: "list[Interfaces]") -> Iterator[list[str]]:
    """The columns of the table of interfaces: their names, and then their costs at each size."""
    first = sizes[0]
    yield [*first.commands, *(f"Python: {name}" for name in first.python), *first.pages_cpu_s]
    for size in sizes:
        costs = (*size.commands.values(), *size.python.values())
        of_pages = (f"{each:.2f}" for each in size.pages_cpu_s.values())
        yield [*(f"{each.cpu_s:.1f}; {each.peak_gb:.1f} GB" for each in costs), *of_pages]


def _rows(results: "BenchResults") -> Iterator[list[str]]:
    """One table row for each figure: what it measures, the figure, its baseline, the ratio."""
    ratios = {name: f"{ratio:.2f}×" for name, ratio in results.ratios.items() if ratio}
    rates = {
        k: f"{v.edges_per_s:,.0f} edges/s over {v.edges:,}"
        for k, v in (results.throughput or {}).items()
    }
    for peer in (each for each in _PEERS if each in rates):
        yield [
            "Kafka to Kafka",
            rates["deftstream"],
            f"{_PEERS[peer]}: {rates[peer]}",
            ratios[peer],
        ]
    if "quix" in rates:
        against = f"{_PEERS['quix']}: {rates['quix']}"
        yield ["With feature set 1", rates["features_v1"], against, ratios["quix_features_v1"]]
    if "avro" in rates:
        yield ["From Avro", rates["avro"], f"From JSON: {rates['deftstream']}", ratios["avro"]]
    for model in filter(None, (results.model_cpu, results.model_gpu)):
        what, ours = f"The model, {model.edges:,} edges, on {model.device}", model.ours
        figure = f"{ours.ms:.1f} ms, within {ours.largest_difference:.0e}"
        yield [what, figure, f"Plain PyG: {model.plain_ms:.1f} ms", f"{ours.ratio:.2f}×"]
        floor = model.floor.ms
        yield ["", "", f"Its floor: {floor:.1f} ms", f"{floor / model.ours.ms:.2f}×"]
    if results.training_edges_per_s:
        yield ["Training", f"{results.training_edges_per_s:,.0f} edges/s", "", ""]
    for name, cost in (results.stages or {}).items():
        what = f"Windows of {cost.window_edges:,}, {cost.accounts:,} accounts"
        against = "The usual size" if name in ratios else ""
        yield [what, f"{cost.total_us:.2f} µs an edge", against, ratios.get(name, "")]
    if memory := results.memory:
        what = f"Windows of {memory.window_edges:,}, {memory.accounts:,} accounts"
        set_1 = results.memory_features_v1
        against = f"With feature set 1: {set_1.peak_gb:.2f} GB" if set_1 else ""
        yield [what, f"{memory.peak_gb:.2f} GB at the peak", against, ""]
    if large := results.large_history:
        what = f"{large.accounts:,} accounts and {large.edges:,} edges, in {large.disk_gb:.1f} GB"
        rate, usual = large.edges_per_s, large.usual_edges_per_s
        yield [what, f"{rate:,.0f} edges/s", f"With no past: {usual:,.0f}", f"{rate / usual:.2f}×"]
        peaks = f"{large.worker_gb:.2f} GB; a server's {large.server_gb:.2f} GB"
        yield ["Its worker's peak", peaks, f"The page cache: {large.page_cache_gb:.1f} GB", ""]
        yield ["From SIGKILL to the next commit", f"{large.recovery_s:.1f} s", "", ""]
        yield ["From a server's start to ready", f"{large.server_ready_s:.1f} s", "", ""]
    if results.age:
        young, old = results.age
        figures: dict[str, tuple[float, float]] = {"files": (old.files, young.files)}
        figures |= {f"{job}, seconds": (s, young.seconds[job]) for job, s in old.seconds.items()}
        for what, (now, then) in figures.items():
            against = f"After {young.commits:,}: {then:.4g}"
            yield [
                f"After {old.commits:,} commits: {what}",
                f"{now:.4g}",
                against,
                f"{now / then:.2f}×",
            ]
    for what, latency in (
        ("Close to commit", results.latency),
        ("Edge to preview", results.previews),
    ):
        if latency:
            figure = f"p50 {latency.p50_ms:.0f} ms, p99 {latency.p99_ms:.0f} ms"
            counted = f"Of {latency.measured:,} in {latency.sent:,}"
            yield [f"{what}, at {latency.edges_per_s:,.0f} edges/s", figure, counted, ""]
    if served := results.serve:
        delays, what = served.delays, f"{served.rules} rules, {served.accounts:,} accounts"
        figure = f"p50 {delays.p50_ms:.1f} ms, p99 {delays.p99_ms:.1f} ms"
        failed = f"{delays.failed:,} of {delays.requests:,} failed"
        yield [f"A decision, {what}, at {delays.per_s:,}/s", figure, failed, ""]
        yield ["Decisions with p99 under 10 ms", f"up to {served.quick_per_s:,}/s", "", ""]
        yield ["Decisions with p99 under 50 ms", f"up to {served.highest_per_s:,}/s", "", ""]
        for what, capacity in (
            ("on one core", served.one_core),
            ("with two replicas", served.replicas.capacity),
        ):
            if capacity:
                yield [f"Under 10 ms, {what}", f"up to {capacity.quick_per_s:,}/s", "", ""]
        if served.feast:
            against = f"Feast on Redis: {served.feast.quick_per_s:,}/s"
            yield ["Under 10 ms", f"{served.quick_per_s:,}/s", against, ratios.get("feast", "")]
        ours, theirs = (f"p50 {each.p50_ms:.1f} ms" for each in (served.quiet, served.mlflow))
        what = f"A decision at {served.quiet.per_s}/s"
        yield [what, ours, f"mlflow models serve: {theirs}", ratios["mlflow_serve"]]
    if quality := results.preview_quality:
        against = f"Final scores: {quality.final_pr_auc:.3f}"
        yield [f"Previews on {quality.source}", f"PR-AUC {quality.preview_pr_auc:.3f}", against, ""]
