"""The `backfill` command."""

from contextlib import suppress
from typing import TYPE_CHECKING

from ...streams.errors import DeftstreamError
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

if TYPE_CHECKING:
    from ..config.config import Config
    from ..config.home import Home


def backfill(
    source: Source,
    shard: ShardOption = None,
    labels: LabelsOption = None,
    home_dir: HomeOption = DEFAULT_HOME,
    as_json: JsonOption = False,
) -> None:
    """Load past data into the archive and the state, without alerts, for the worker to go on."""
    home, recording, config = open_with_source(
        home_dir, source, with_labels(source, labels), migrate=True
    )
    require_two_classes(recording)
    require_fitting_shard(shard, config)

    from ..archive.archive import Archive
    from ..registry.registry import Registry
    from ..runtime.backfill import Backfill

    _check_prefixes(home, config)
    archive = Archive(home.archive_uri(config), config.axis, shard or 0)
    job = Backfill(archive, config, Registry(home, config).champion())
    span = recording.span(config.spec)
    with progress("Loading windows") as advance:
        for pending in job.run(recording):
            for summary in pending.summaries[-1:]:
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


def _check_prefixes(home: "Home", config: "Config") -> None:
    """Warn if live ids would miss the history that is being loaded. No broker is needed."""
    from ..operations import mapping_checks
    from ..runtime.brokers import cluster_for
    from ..runtime.codecs import decoder_for

    decoder = decoder_for(config)
    edges = mapping_checks.decode_sample([], decoder).rows
    if mapping_checks.file_prefixes(config):
        with suppress(DeftstreamError):
            cluster, topic = cluster_for(home, config), config.topic_names.edges
            batches = mapping_checks.newest_messages(cluster, topic)
            edges = mapping_checks.decode_sample(batches, decoder).rows
    for warning in mapping_checks.mapping_warnings(edges, config):
        log.warning("%s", warning)
    if (mismatch := mapping_checks.find_prefix_mismatch(edges, config)) and mismatch.ongoing:
        log.warning("%s", mismatch)
