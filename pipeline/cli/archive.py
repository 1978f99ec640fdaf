"""`backfill`, `query` and `verify`."""

import re
import sys
from typing import Annotated

import msgspec
import typer

from ...streams.errors import ConfigError
from .logs import log
from .options import (
    DEFAULT_HOME,
    HomeOption,
    JsonOption,
    LabelsOption,
    ShardOption,
    Source,
    open_initialised,
    open_with_source,
    require_fitting_shard,
    require_two_classes,
    with_labels,
)
from .terminal import progress, show, table

_MOST_SHOWN = 200


def backfill(
    source: Source,
    shard: ShardOption = None,
    labels: LabelsOption = None,
    home: HomeOption = DEFAULT_HOME,
    as_json: JsonOption = False,
) -> None:
    """Load past data into the archive and the state, without alerts, for the worker to go on."""
    place, recording, config = open_with_source(home, source, with_labels(source, labels))
    require_two_classes(recording)
    require_fitting_shard(shard, config)

    from ..archive.archive import Archive
    from ..registry.registry import Registry
    from ..runtime.backfill import Backfill
    from ..worker.mapping_checks import prefix_warnings

    for doubt in prefix_warnings(config):
        log.warning("%s", doubt)
    archive = Archive(place.archive_uri(config), config.axis, shard or 0)
    job, span = (
        Backfill(archive, config, Registry(place, config).champion()),
        recording.span(config.spec),
    )
    with progress("Loading windows") as advance:
        for work in job.run(recording):
            for summary in work.summaries[-1:]:
                advance(summary.window - span.start + 1, len(span))
    loaded = job.loaded
    notes = {
        "Edges that wait for the worker to close their window": loaded.waiting,
        "Repeats, which count once": loaded.duplicates,
        "Rows that reuse an id with other content, now in the table rejected": loaded.rejected,
        "Edges and labels skipped, which an earlier backfill had or passed": loaded.skipped,
    }
    lines = [f"{note}: {count:,}." for note, count in notes.items() if count]
    head = f"Archived {loaded.scores:,} scores in {loaded.windows:,} windows."
    show(loaded, as_json, "\n".join([head, *lines]))


def query(
    sql: Annotated[str, typer.Argument(metavar="SQL", help='Such as "FROM alerts LIMIT 5".')],
    home: HomeOption = DEFAULT_HOME,
    as_json: JsonOption = False,
) -> None:
    """Run SQL over the archive, with DuckDB.

    The tables are edges, nodes, labels, applied_labels, scores, alerts, shadow_scores, windows,
    collected, rejected, gaps, alarms, jobs and actions.
    """
    from ..archive.archive import Archive
    from ..archive.query import query as run_query

    place, config = open_initialised(home)
    result = run_query(Archive(place.archive_uri(config), config.axis), sql)
    if as_json:
        encoder = msgspec.json.Encoder(enc_hook=str, decimal_format="number")
        print(encoder.encode(result.to_pylist()).decode())
    elif result.num_columns:
        shown = [column.to_pylist() for column in result.slice(0, _MOST_SHOWN).columns]
        print(table(result.column_names, list(zip(*shown, strict=True))))
        if len(result) > _MOST_SHOWN:
            log.info(
                "%s rows in all. Use --json for them all, or COPY (…) TO 'FILE'.",
                f"{len(result):,}",
            )


def verify(
    windows: Annotated[
        str, typer.Option(metavar="A:B", help="From window A to before B, as scores number them.")
    ] = ":",
    home: HomeOption = DEFAULT_HOME,
    as_json: JsonOption = False,
) -> None:
    """Recompute archived windows, and name those that differ. If any does, exit with 1."""
    if not (bounds := re.fullmatch(r"(-?\d{1,18})?:(-?\d{1,18})?", windows)):
        raise ConfigError(f"--windows {windows} must be A:B, A: or :B.")
    chosen = range(int(bounds[1] or -sys.maxsize), int(bounds[2] or sys.maxsize))
    place, config = open_initialised(home)

    from ..archive.archive import Archive
    from ..registry.registry import Registry
    from ..runtime.verify import Verifier

    archive = Archive(place.archive_uri(config), config.axis)
    verifier = Verifier(config, Registry(place, config).load)
    for shard in archive.shards():
        with progress(f"Commits of shard {shard.shard}") as advance:
            for done, total in verifier.check(shard, chosen):
                advance(done, total)
    verdict = verifier.report
    if not verdict.windows and not verdict.differences:
        within = "" if windows == ":" else f" within {windows}"
        raise ConfigError(f"The archive at {archive} holds no scored windows{within}.")
    text = (
        f"Recomputed {verdict.scores:,} scores in {verdict.windows:,} windows; the largest "
        f"difference is {verdict.largest_difference:.2g}. "
        f"Windows that differ: {len(verdict.differences) or 'none'}."
    )
    if rows := [(each.shard, each.window, each.cause) for each in verdict.differences]:
        text += "\n\n" + table(["shard", "window", "cause"], rows)
    show(verdict, as_json, text)
    raise typer.Exit(1 if rows else 0)
