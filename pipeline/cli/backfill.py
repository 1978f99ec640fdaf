"""The `backfill` command."""

from .logs import log
from .options import (
    DEFAULT_HOME,
    HomeOption,
    JsonOption,
    LabelsOption,
    ShardOption,
    Source,
    open_with_source,
    require_fitting_shard,
    require_two_classes,
    with_labels,
)
from .terminal import progress, show


def backfill(
    source: Source,
    shard: ShardOption = None,
    labels: LabelsOption = None,
    home_dir: HomeOption = DEFAULT_HOME,
    as_json: JsonOption = False,
) -> None:
    """Load past data into the archive and the state, without alerts, for the worker to go on."""
    home, recording, config = open_with_source(home_dir, source, with_labels(source, labels))
    require_two_classes(recording)
    require_fitting_shard(shard, config)

    from ..archive.archive import Archive
    from ..operations.mapping_checks import prefix_warnings
    from ..registry.registry import Registry
    from ..runtime.backfill import Backfill

    for doubt in prefix_warnings(config):
        log.warning("%s", doubt)
    archive = Archive(home.archive_uri(config), config.axis, shard or 0)
    job, span = (
        Backfill(archive, config, Registry(home, config).champion()),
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
