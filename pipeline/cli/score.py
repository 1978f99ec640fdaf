"""The `score` command."""

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from ...streams.errors import ConfigError
from ..config.moments import Moment
from .options import (
    DEFAULT_HOME,
    HomeOption,
    JsonOption,
    LabelsOption,
    Source,
    open_with_source,
    with_labels,
)
from .terminal import progress, show

if TYPE_CHECKING:
    import pyarrow as pa


def score(
    source: Source,
    out: Annotated[Path, typer.Option(metavar="FILE", help="A .parquet, .csv or .jsonl file.")],
    at: Annotated[
        Moment, typer.Option(help="When its window closes, or as `serve` would at its arrival.")
    ] = "close",
    labels: LabelsOption = None,
    home_dir: HomeOption = DEFAULT_HOME,
    as_json: JsonOption = False,
) -> None:
    """Score a source with the champion and the rules, from an empty history and with no broker."""
    from ..runtime.score_files import check_target, write_scores

    check_target(out)
    home, recording, config = open_with_source(home_dir, source, with_labels(source, labels))
    if out.resolve() in (Path(source).resolve(), Path(config.labels.file.path).resolve()):
        raise ConfigError(f"--out {out} would overwrite the input. Name another file.")

    from ..registry.registry import Registry
    from ..runtime.rules_watcher import read_policy

    policy, champion = read_policy(home, config), Registry(home, config).champion()
    model = champion.require_arrival() if at == "arrival" else champion
    span = recording.span(config.spec)

    from ..runtime import offline

    with_actions = offline.has_actions(policy, champion)
    totals = {"windows": 0, "scores": 0, "alerts": 0, "duplicates": 0, "conflicts": 0}
    in_sample = 0

    def scored() -> "Iterator[pa.Table]":
        nonlocal in_sample
        with progress("Scoring windows") as advance:
            for result in offline.score(recording, config, model, policy):
                if summary := result.summary:
                    totals["windows"] += 1
                    for name in ("scores", "alerts", "duplicates", "conflicts"):
                        totals[name] += getattr(summary, name)
                    in_sample += int(result.scores["in_sample"].to_numpy().sum())
                    advance(summary.window - span.start + 1, len(span))
                    yield result.decided if with_actions else result.scores

    write_scores(scored(), out, config.axis, with_actions=with_actions)
    text = (
        f"Wrote {totals['scores']:,} scores of model {model.version} to {out}; "
        f"{totals['alerts']:,} are alerts."
    )
    if in_sample:
        text += f" {in_sample:,} are of rows that the model was fitted on, and never alert."
    if repeats := totals["duplicates"] + totals["conflicts"]:
        text += f" {repeats:,} rows repeat an id."
    show(
        {"out": str(out), "model": model.version, "at": at, **totals, "in_sample": in_sample},
        as_json,
        text,
    )
