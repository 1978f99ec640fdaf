"""Fills a new archive from an old one, under other windows or features, for a worker to go on."""

import json
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ...streams.errors import ConfigError, StorageError
from ...streams.ingest import Progress
from ...streams.ingest.values import CategoryParser, LinkParser, NumberParser, Parser, Section
from ...streams.records import INPUTS, TIME_COLUMN, FeatureNames, Input, Rejected, columns, in_form
from ...streams.windowing import NEVER, Windower
from ..archive import (
    CASE_LOG,
    Archive,
    Commit,
    MetadataStore,
    Rebuilt,
    inputs_of,
    open_rows,
    require_same_stream,
)
from ..checkpoints import CheckpointedEngine, Driver, Gap
from ..conditions import id_form
from ..config import Config
from ..engine import Model, ServedModel
from ..erasure import ErasureStore
from ..policies import RULEBOOK
from ..sources import conventions_for

_LISTS = ("numbers", "categories", "links")


class Conversion:
    """Finds each of the `new` config's features by its name, in whichever list the `old` had it."""

    def __init__(self, old: Config, new: Config) -> None:
        # Accounts' features stay as they were at the time, unless others are wanted.
        is_same = old.accounts.feature_names == new.accounts.feature_names
        self._accounts = None if is_same else conventions_for(new).accounts
        self._names: dict[Input, tuple[FeatureNames, FeatureNames]] = {
            "edges": (old.edge_features, new.edge_features if is_same else new.edge_features.own),
            "nodes": (old.node_features, new.node_features),
            "labels": (FeatureNames(), FeatureNames()),
        }
        self._ids = None  # the form of ids, if it changes
        if (form := new.edges.normalise_ids) != old.edges.normalise_ids:
            with_prefixes = id_form(*old.edges.prefixes.values())
            self._ids = replace(with_prefixes, spell=partial(in_form, form=form))
        self._parsers: dict[str, Parser] = {
            "numbers": NumberParser(Section("edges"), lambda: ".", booleans=True),
            "categories": CategoryParser(),
            "links": LinkParser(normalise=new.edges.normalise_ids),
        }

    @property
    def unknown(self) -> list[str]:
        """The new features and links that the archive does not have, and that stay missing."""
        return [
            name
            for old, new in self._names.values()
            for name in _places(new)
            if name not in _places(old)
        ]

    def convert(self, kind: Input, rows: pa.Table) -> pa.Table:
        """Archived rows as decoded ones. A value that cannot be of its new kind is missing."""
        old, new = self._names[kind]
        found: dict[str, Any] = {
            name: rows[name].combine_chunks() for name in columns.SCHEMAS[kind].names
        }
        converted = {}
        for column in found.keys() & _LISTS:
            items = [
                self._item(found, _places(old).get(name), column) for name in getattr(new, column)
            ]
            converted[column] = columns.by_row(items) if items else None
        if self._ids:
            for name in found.keys() & {"id", "src", "dst"}:
                converted[name] = pa.array(self._ids.respelt(found[name].to_pylist()), pa.string())
        rows = columns.build(
            kind, **{k: v for k, v in (found | converted).items() if v is not None}
        )
        return self._accounts().added_to(rows) if self._accounts and kind == "edges" else rows

    def _item(self, found: dict[str, Any], place: tuple[str, int] | None, column: str) -> Any:
        parser = self._parsers[column]
        if place is None:
            return pa.nulls(len(found["id"]), parser.type)
        values = pc.list_element(found[place[0]], place[1])
        if place[0] == column == "numbers":
            return values.cast(parser.type)
        return parser.parse_column(values.cast(pa.string()))[0]


def _places(names: FeatureNames) -> dict[str, tuple[str, int]]:
    return {name: (column, n) for column in _LISTS for n, name in enumerate(getattr(names, column))}


class Rebuild:
    """The rebuild of every shard of a stream. It only reads the `source`.

    Rows keep their partitions and offsets, and one that came late stays as late. Only the windows
    that end before the source's open ones are closed, so whatever the old worker had yet to score
    is left for the new one to score and publish.

    Args:
        source: The old archive, which was kept under the config `old`.
        target: The new archive, which is to be kept under `new`.
        model: The model that scores the windows. With none they are collected, for a first one.

    Attributes:
        counts: The edges, nodes, labels and windows so far.
        notes: What the user has to know.
    """

    def __init__(
        self, source: Archive, old: Config, target: Archive, new: Config, model: Model | None
    ) -> None:
        self.counts, self.notes = Counter[str](), []
        self._source, self._old, self._target, self._new = source, old, target, new
        self._model, self._conversion = model, Conversion(old, new)
        self._lasts = [last for shard in source.shards() if (last := shard.last())]
        self._check()

    def run(self) -> Iterator[tuple[int, int]]:
        """Do it, and yield (commits read, commits in all). An earlier attempt is deleted first."""
        for shard in self._target.shards():
            self._target.store.delete_folder(f"shard-{shard.shard}")
        records, erasures = MetadataStore(self._target.store), ErasureStore(self._target.store)
        for action in MetadataStore(self._source.store).actions():
            if action.label or action.verdicts:  # a verdict, whose author this keeps
                records.save_action(action)
        for erasure in ErasureStore(self._source.store).done():
            erasures.add(erasure)
        # Backwards, so that the file which names the latest version comes after the versions.
        for file in reversed(self._source.store.files_under(RULEBOOK)):
            self._target.store.copy_from(self._source.store, file, f"{RULEBOOK}/copy.draft")
        total, done = sum(last.sequence - last.start + 1 for last in self._lasts), 0
        for last in self._lasts:
            for _ in self._rebuild_shard(last.shard):
                yield min(done := done + 1, total), total

    def _check(self) -> None:
        old, new, source = self._old, self._new, self._source
        if str(source) == str(self._target):
            raise ConfigError(f"Both homes keep their archive at {source}. Change storage.archive.")
        if not self._lasts:
            raise ConfigError(f"The archive at {source} holds nothing to rebuild from.")
        if any(last.in_backfill for last in self._lasts) or ErasureStore(source.store).pending():
            raise ConfigError(
                f"A backfill or an erasure at {source} is unfinished. Finish it first."
            )
        for last in filter(None, (shard.last() for shard in self._target.shards())):
            if not (last.rebuilt and (last.in_backfill or last.ends_rebuild)):
                raise ConfigError(
                    f"The archive at {self._target} is in use. Rebuild into a new home."
                )
        if (old.sharded, old.axis.stepped) != (new.sharded, new.axis.stepped):
            raise ConfigError(
                "A rebuild cannot change window.sharding, nor between steps and dates."
            )
        if (form := old.edges.normalise_ids) and new.edges.normalise_ids not in (form, "all"):
            raise ConfigError(
                "The archive's ids are normalised, so edges.normalise_ids must stay on, as "
                f"{json.dumps(form)}."
            )
        for last in self._lasts:
            require_same_stream(last, old)
        self._check_topics()
        if unknown := self._conversion.unknown:
            self.notes.append(f"The archive lacks {', '.join(unknown)}, so past rows have none.")
        if any(last.base for last in self._lasts):
            self.notes.append("History begins where storage.retention has left the old archive.")

    def _check_topics(self) -> None:
        """The old offsets are worth something only if the new worker reads the same topics."""
        read = {
            topic
            for last in self._lasts
            for topic, at in last.progress.offsets.items()
            if any(at.values())
        }
        names = msgspec.to_builtins(self._old.topic_names).items()
        unread = read - {*self._new.input_topics, self._new.topic_names.decided}
        if lacking := [f'{k} = "{v}"' for k, v in names if v in unread]:
            raise ConfigError(
                f"The new stream must read the old one's topics. Set {' and '.join(lacking)} under "
                "[topics]."
            )
        if read and self._old.stream.name == self._new.stream.name:
            self.notes.append(
                "Both streams have one name, so this one takes the other's place. Keep the old "
                "worker stopped: if it goes on, the rebuild has to be run again."
            )

    def _rebuild_shard(self, shard: int) -> Iterator[None]:
        source, target = self._source.for_shard(shard), self._target.for_shard(shard)
        last, waiting = _settled(source)
        served = self._model and ServedModel(self._model, alerts=False)
        checkpointed = CheckpointedEngine(target, self._new, served, last.topic_ids)
        checkpointed.rebuilt = Rebuilt(last.id, None, NEVER)
        # No id may come to mean another case.
        checkpointed.gatherer.restore(CASE_LOG.empty_table(), last.cases_opened)
        windower, sequence = Windower(self._new.spec), 0
        driver = Driver(checkpointed.engine.step, self._new, self._new.topic_names.edges)

        def write(progress: Progress) -> None:
            checkpointed.commit(pending := driver.take(), progress, windower)
            self.counts["windows"] += len(pending.closed)

        for commit in source.commits(last):
            for kind in INPUTS:
                self._add(windower, kind, inputs_of(source, commit, kind))
            pending = driver.pending
            pending.rejected += [Rejected(**r) for r in source.rows(commit, "rejected").to_pylist()]
            pending.gaps += [Gap(**each) for each in source.rows(commit, "gaps").to_pylist()]
            if (first_open := commit.progress.first_open) != NEVER:
                driver.score(windower.close(self._new.spec.index(self._old.spec.start(first_open))))
            if driver.is_commit_due:
                write(Progress({}))
                sequence += 1
            yield

        for kind, open_ones in waiting.items():
            self._add(windower, kind, open_ones)
        was_published = last.unscored_from is None
        checkpointed.rebuilt = Rebuilt(
            last.id, sequence, windower.first_open if was_published else NEVER
        )
        write(last.progress)

    def _add(self, windower: Windower, kind: Input, rows: pa.Table) -> None:
        """Put archived rows in the new windows that hold their times or, if late, their arrival."""
        spec, times = self._new.spec, columns.array(rows, TIME_COLUMN[kind])
        archived: Any = columns.array(rows, "window")
        window = spec.index(np.maximum(times, self._old.spec.start(archived)))
        placed = self._conversion.convert(kind, rows).append_column("window", pa.array(window))
        windower.add(kind, placed.append_column("late", pa.array(window != spec.index(times))))
        self.counts[kind] += len(rows)


def _settled(archive: Archive) -> tuple[Commit, dict[Input, pa.Table]]:
    """The last commit and all the rows of its open windows, though a worker may be running."""
    while last := archive.last():
        try:
            return last, {kind: open_rows(archive, last, kind) for kind in INPUTS}
        except StorageError:
            if archive.last() == last:
                raise
    raise StorageError(f"The archive at {archive} has been emptied.")
