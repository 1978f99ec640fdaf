"""The commands that work on a whole archive.

They are `backfill`, `verify`, `backup`, `rebuild`, `forget` and `migrate`.
"""

import re
import shlex
import sys
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from ...streams.errors import ConfigError, DeftstreamError
from .options import (
    DEFAULT_HOME,
    HomeOption,
    JsonOption,
    LabelsOption,
    ShardOption,
    Source,
    open_home,
    open_initialised,
    open_with_source,
    require_fitting_shard,
    require_two_classes,
    with_labels,
)
from .terminal import log, progress, show, table

if TYPE_CHECKING:
    from ..config import Config, Home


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

    from ..archive import Archive
    from ..lifecycle.registry import Registry
    from ..maintenance import Backfill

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
    from ..services.operations import mapping_checks
    from ..sources import cluster_for, decoder_for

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


def verify(
    windows: Annotated[
        str, typer.Option(metavar="A:B", help="From window A to before B, as scores number them.")
    ] = ":",
    home_dir: HomeOption = DEFAULT_HOME,
    as_json: JsonOption = False,
) -> None:
    """Recompute archived windows, and name those that differ. If any does, exit with 1."""
    if not (bounds := re.fullmatch(r"(-?\d{1,18})?:(-?\d{1,18})?", windows)):
        raise ConfigError(f"--windows {windows} must be A:B, A: or :B.")
    wanted = range(int(bounds[1] or -sys.maxsize), int(bounds[2] or sys.maxsize))
    home, config = open_initialised(home_dir)

    from ..archive import Archive
    from ..lifecycle.registry import Registry
    from ..maintenance import Verifier

    archive = Archive(home.archive_uri(config), config.axis)
    verifier = Verifier(config, Registry(home, config).load)
    for shard in archive.shards():
        with progress(f"Commits of shard {shard.shard}") as advance:
            for done, total in verifier.check(shard, wanted):
                advance(done, total)
    report = verifier.report
    if not report.windows and not report.differences:
        within = "" if windows == ":" else f" within {windows}"
        raise ConfigError(f"The archive at {archive} holds no scored windows{within}.")
    text = (
        f"Recomputed {report.scores:,} scores in {report.windows:,} windows; the largest "
        f"difference is {report.largest_difference:.2g}. "
        f"Windows that differ: {len(report.differences) or 'none'}."
    )
    if report.first_stage_only:
        text += (
            f" In {report.first_stage_only:,} only first scores were checked, since "
            "storage.retention has removed suspects that their second stage read."
        )
    if rows := [(each.shard, each.window, each.cause) for each in report.differences]:
        text += "\n\n" + table(["shard", "window", "cause"], rows)
    show(report, as_json, text)
    raise typer.Exit(1 if rows else 0)


def backup(
    place: Annotated[
        str,
        typer.Argument(
            metavar="FOLDER|URI", help="An empty place, or an earlier backup to update."
        ),
    ],
    home_dir: HomeOption = DEFAULT_HOME,
    as_json: JsonOption = False,
) -> None:
    """Copy the archive, whole and consistent, while the stream runs. MLflow is not included."""
    from ..archive import Archive
    from ..maintenance import back_up

    home, config = open_initialised(home_dir)
    uri = place if "://" in place else str(Path(place).expanduser().resolve())
    report = back_up(Archive(home.archive_uri(config), config.axis), uri)
    commits = ", ".join(f"commit {n:,} of shard {shard}" for shard, n in report.commits.items())
    text = (
        f"The backup stands at {commits}. Of its {report.files:,} files, {report.copied_files:,} "
        f"were copied now ({report.copied_bytes / 1e6:,.1f} MB)."
    )
    show(report, as_json, text)


def rebuild(
    source: Annotated[Path, typer.Option("--from", metavar="HOME", help="The old home.")],
    window: Annotated[
        str | None,
        typer.Option(metavar="LENGTH", help="For a home with no config: the old one's, with this."),
    ] = None,
    home_dir: HomeOption = DEFAULT_HOME,
    as_json: JsonOption = False,
) -> None:
    """Fill a new home, with other windows or features, from an old one's archive."""
    old_home, old = open_initialised(source)
    if (home := open_home(home_dir)).folder.resolve() == old_home.folder.resolve():
        raise ConfigError("--from must name another home than --home, which is the new one.")
    if home.config_file.exists() == bool(window):
        raise ConfigError(
            f"Either give --window, or put a config in {home.folder}, such as a changed copy of "
            f"{old_home.config_file}."
        )
    if window:
        _copy_config(old_home, home, window)
    config = home.config()

    from ..archive import Archive
    from ..lifecycle.registry import Registry
    from ..maintenance import Rebuild

    model = Registry(home, config).serving() if home.has_registry(config) else None
    archives = (
        Archive(old_home.archive_uri(old), old.axis),
        Archive(home.archive_uri(config), config.axis),
    )
    job = Rebuild(archives[0], old, archives[1], config, model)
    with progress("Reading commits") as advance:
        for done, total in job.run():
            advance(done, total)
    counts = {name: job.counts[name] for name in ("edges", "nodes", "labels", "windows")}
    notes = job.notes + _left_to_do(old_home, old, home, config)
    if model is None:
        command = shlex.join(["deftstream", "train", "--promote", "--home", str(home_dir)])
        notes.append(f"Next, make a model for the new settings: {command}")
    text = f"Rebuilt: {', '.join(f'{name} {count:,}' for name, count in counts.items())}."
    show(counts | {"notes": notes}, as_json, "\n".join([text, *notes]))


def _copy_config(old: "Home", new: "Home", window: str) -> None:
    from ..config import merge, read_file

    settings, _ = read_file(old.config_file)
    settings.get("storage", {}).pop("archive", None)
    settings.get("train", {}).pop("split", None)  # it counts windows of the old length
    new.write_config(merge(settings, {"window": {"length": window}}))


def _left_to_do(old_home: "Home", old: "Config", home: "Home", config: "Config") -> list[str]:
    from ..sources import local_broker

    notes = []
    if old_home.rules_file(old).exists() and not home.rules_file(config).exists():
        notes.append(f"Copy {old_home.rules_file(old)} and its lists, if the rules are to go on.")
    if not config.kafka.bootstrap and (
        address := old.kafka.bootstrap or local_broker(old_home).bootstrap
    ):
        notes.append(
            f'The old stream\'s topics are on another broker: set kafka.bootstrap to "{address}".'
        )
    return notes


_BEYOND = "Kafka's topics, backups and trained models are beyond it."


def forget(
    ids: Annotated[
        list[str] | None,
        typer.Argument(metavar="ACCOUNT...", help="Accounts, or links such as a device."),
    ] = None,
    yes: Annotated[bool, typer.Option("--yes", help="Do it. It cannot be undone.")] = False,
    home_dir: HomeOption = DEFAULT_HOME,
    as_json: JsonOption = False,
) -> None:
    """Erase accounts or links from the archive, and from whatever is running.

    Without --yes it only shows what it would do. With --yes and no id, it finishes an erasure
    that was cut short.
    """
    from ..erasure import forgetting
    from ..services.serve import tending_idle_journals

    if not (ids or yes):
        raise ConfigError("Name the accounts or the links to forget.")
    home, config = open_initialised(home_dir)
    plan = forgetting.plan(home, config, ids) if ids else forgetting.ErasurePlan([], {}, [])
    if not yes:
        lines = [_counts("would change", plan.rows), *plan.notes]
        lines += ["To do it, add --yes."] if plan.rows else []
        result = {"done": False, "ids": plan.ids, "rows": plan.rows, "notes": plan.notes}
        show(result, as_json, "\n".join(lines))
        return
    with tending_idle_journals(home, config):
        forgetting.begin(home, config, plan.ids)
        erasures = forgetting.finish(home, config)
    lines = [
        f"{_counts('changed', each.rows)}\nIts record is {each.id}. {_BEYOND}" for each in erasures
    ]
    result = {"done": True, "erasures": erasures, "notes": plan.notes}
    show(result, as_json, "\n".join([*(lines or ["No erasure was unfinished."]), *plan.notes]))


def _counts(heading: str, rows: dict[str, int]) -> str:
    listed = [(name, f"{count:,}") for name, count in sorted(rows.items())]
    return table(["in", heading], listed) + "\n" if rows else "The archive has nothing to erase."


def migrate(home_dir: HomeOption = DEFAULT_HOME, as_json: JsonOption = False) -> None:
    """Bring a home to the present format. A worker does so by itself at its start."""
    home, config = open_initialised(home_dir, migrate=False)

    from ..config import FORMAT_VERSION
    from ..migration import add_flavours, home as migration

    files = migration.migrate(home, thorough=True)
    models = add_flavours(home, config) if home.has_registry(config) else []
    text = f"{home.folder} is in format {FORMAT_VERSION}. Files migrated: {files:,}."
    if models:
        text += f"\nModel versions that mlflow.pyfunc can load too: {', '.join(models)}."
    show({"format": FORMAT_VERSION, "files": files, "models": models}, as_json, text)
