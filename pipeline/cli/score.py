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

    from ..runtime.offline import Scoring

    scoring, span = Scoring.of(home, config, at), recording.span(config.spec)
    version = scoring.model and scoring.model.version
    totals = {"windows": 0, "scores": 0, "alerts": 0, "duplicates": 0, "conflicts": 0}
    in_sample = 0

    def scored() -> "Iterator[pa.Table]":
        nonlocal in_sample
        with progress("Scoring windows") as advance:
            for result, rows in scoring.run(recording, config):
                if summary := result.summary:
                    totals["windows"] += 1
                    totals["scores"] += len(rows)
                    for name in ("alerts", "duplicates", "conflicts"):
                        totals[name] += getattr(summary, name)
                    in_sample += int(rows["in_sample"].to_numpy().sum())
                    advance(summary.window - span.start + 1, len(span))
                    yield rows

    write_scores(scored(), out, config.axis, with_actions=scoring.with_actions)
    what = f"scores of model {version}" if version else "rows"
    text = f"Wrote {totals['scores']:,} {what} to {out}; {totals['alerts']:,} are alerts."
    if not version:
        text += " There is no champion, so the rules alone decided, and every score is 0."
    if in_sample:
        text += (
            f" {in_sample:,} are of rows whose labels the model has learnt: only rules flag them."
        )
    if repeats := totals["duplicates"] + totals["conflicts"]:
        text += f" {repeats:,} rows repeat an id."
    show(
        {"out": str(out), "model": version, "at": at, **totals, "in_sample": in_sample},
        as_json,
        text,
    )
