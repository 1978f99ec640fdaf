"""Rewrites the archive's files without some ids.

Each file is replaced whole, under its own name, so no manifest and no checkpoint changes. Doing it
again changes nothing more, which is how an erasure that was cut short is finished.
"""

import re
import time
import uuid
from collections import Counter
from contextlib import nullcontext
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

import msgspec
import pyarrow as pa

from ...streams.errors import StorageError
from ..archive import (
    ACCOUNT_VERDICTS,
    ARCHIVED,
    COMMIT,
    MANIFESTS,
    VERDICTS,
    Archive,
    Commit,
    DecisionFiles,
    MetadataStore,
    Store,
    UserAction,
    conformed,
    for_files,
    ids_in,
    involves,
    open_runs,
    save_run,
)
from ..config import Config
from ..engine import PolicyDefinition
from ..migration.records import MISSING_COLUMNS
from ..policies import RULEBOOK, PolicyStore, ProposalStore, RulebookStore, sole_writer
from ..state.storage import DamagedRun, Folder
from .pseudonyms import KeyMap, Pseudonyms
from .records import ErasureRequest, ErasureStore
from .rules import policy_without, record_without

_TABLE_FILE = re.compile(r"commits/(?P<sequence>\d+)/(?P<name>\w+)-\w+\.parquet$")
_SEGMENT_FILE = re.compile(r"segments/[\d-]+/(?:(?P<name>\w+)\.parquet|.+\.draft)$")
_WORKING_FILE = re.compile(r"working/(?P<sequence>\d+)-\w+-(?P<name>.+)\.parquet$")
_OPEN_ROWS = re.compile(r"edges|nodes|labels|spilled-\d+")
_RUN_FILE = re.compile(r"working/\d+-\w+-(?P<name>.+)\.\d+\.run$")
_RULES_NOTICE_S = 3
_OF_EDGES = ("edges", "updates")
_WITHOUT_IDS = ("windows", "collected", "gaps", "model_states", MANIFESTS)


@dataclass
class Eraser:
    """Erases from one part of the archive after another, or only counts what it would change.

    Attributes:
        drafts: A folder for files in the making. With None, nothing is written.
        rows: The rows that had an id, by table. Under "snapshots" it counts keys.
        met: The ids that have been met as accounts or links.
        elsewhere: The edges that have an id in their own id or as a category, where it stays.
    """

    pseudonyms: Pseudonyms
    config: Config
    drafts: str | None = None
    rows: Counter[str] = field(default_factory=Counter)
    met: set[str] = field(default_factory=set)
    elsewhere: int = 0

    def erase_shard(self, archive: Archive, files: list[str]) -> None:
        """Erase from a shard's `files`, whether or not a manifest names them yet."""
        last, edges = archive.last(), [ARCHIVED["edges"].empty_table()]
        for file in files:
            if (merged := _SEGMENT_FILE.search(file)) and merged["name"] not in _WITHOUT_IDS:
                edges += self._erase_segment(archive, file, merged["name"])
            found = _TABLE_FILE.search(file) or _WORKING_FILE.search(file)
            if not found or (name := found["name"]) in _WITHOUT_IDS:
                continue
            if found.re is _WORKING_FILE and not _OPEN_ROWS.fullmatch(name):
                if self.drafts:  # it is of a snapshot that has been migrated, and nothing reads it
                    archive.store.delete(file)
                continue
            try:
                rows = (
                    archive.read(file, name)
                    if name in _OF_EDGES
                    else archive.store.read_table(file)
                )
            except StorageError:
                self._drop_if_cut_short(archive, file, archive.commit(int(found["sequence"])))
                continue
            erased = self._erase_table(
                archive, file, name if found.re is _TABLE_FILE else "open windows", rows
            )
            if name in _OF_EDGES:
                edges.append(erased.filter(involves(erased, self.pseudonyms.of.values())))

        keys = KeyMap(self.pseudonyms.of, pa.concat_tables(edges), self.config.history_config)
        in_base = last.base.all_files if last and last.base else []
        if last and last.base:
            keys.add_pairs_in(archive.store, last.base)
        # The base comes last, since the others need its pairs.
        for file in sorted(files, key=in_base.__contains__):
            if found := _RUN_FILE.search(file):
                self._erase_run(archive, file, found["name"], keys)

    def erase_shared(self, archive: Archive, begun_by: datetime) -> None:
        """Erase from the decisions, the policies, and the console's and the trainer's records."""
        store, decisions = archive.store, DecisionFiles(archive)
        for file, rows in decisions.tables(begun_by):
            self._erase_table(archive, file, "decisions", rows)
        if self.drafts:
            decisions.delete_drafts()
        self._erase_rulebook(store)
        policies = PolicyStore(store, self.config)
        for name, definition in policies.definitions():
            if self._differs("policies", definition, redacted := self.redacted(definition)):
                policies.redact(name, redacted)
        records, in_text = MetadataStore(store), self.pseudonyms.in_text
        for action in records.actions():
            if self._differs("actions", action, erased := self._in_action(action)):
                records.save_action(erased)
        for job in records.jobs():
            triggers = [msgspec.structs.replace(t, reason=in_text(t.reason)) for t in job.triggers]
            if self._differs(
                "jobs", job, erased := msgspec.structs.replace(job, triggers=triggers)
            ):
                records.add_job(erased)

    def redacted(self, policy: PolicyDefinition) -> PolicyDefinition:
        """A policy without the ids in its lists, its conditions and its reasons."""
        return policy_without(self.pseudonyms, policy)

    def _erase_rulebook(self, store: Store) -> None:
        def rewritten(record: Any) -> Any:
            erased = record_without(self.pseudonyms, record)
            return erased if self._differs("rulebook", record, erased) else None

        if not store.names(RULEBOOK):
            return
        proposals = ProposalStore(store)
        with sole_writer(store) if self.drafts else nullcontext():
            for proposal in filter(None, map(rewritten, proposals.each())):
                proposals.save(proposal)
            has_changed = RulebookStore(store).rewrite(rewritten)
        if has_changed:  # until workers have taken that up, they may archive the rules again
            time.sleep(_RULES_NOTICE_S)

    def _in_action(self, action: UserAction) -> UserAction:
        """An action without the ids in its words and, where accounts are scored, as its alerts."""
        in_text, subject, filing = self.pseudonyms.in_text, action.subject, action.filing
        accounts = self.pseudonyms.of if self.config.stream.task == "node" else {}
        if action.action == "retrain":
            subject = in_text(subject)
        elif action.action in VERDICTS:
            subject = accounts.get(subject, subject)
        elif action.action in ACCOUNT_VERDICTS:
            subject = self.pseudonyms.of.get(subject, subject)
        return msgspec.structs.replace(
            action,
            subject=subject,
            detail=in_text(action.detail),
            text=in_text(action.text) if action.action in ("note", "drop_change") else action.text,
            filing=filing and msgspec.structs.replace(filing, narrative=in_text(filing.narrative)),
            alerts=[msgspec.structs.replace(a, id=accounts.get(a.id, a.id)) for a in action.alerts],
        )

    def _differs(self, table: str, before: object, after: object) -> bool:
        """Count a record that changes, and say whether it is to be written."""
        self.rows += Counter({table: int(before != after)})
        return before != after and self.drafts is not None

    def _erase_table(self, archive: Archive, file: str, table: str, rows: pa.Table) -> pa.Table:
        erased, count = self.pseudonyms.in_table(rows)
        if not count:
            return rows
        self.rows[table] += count
        if self.drafts is None:
            self._inspect(rows.filter(involves(rows, self.pseudonyms.of)), table)
        else:
            schema = (
                erased.schema if table == "open windows" else for_files(erased.schema, archive.axis)
            )
            archive.store.write_whole(file, erased.cast(schema), self._draft())
        return erased

    def _erase_segment(self, archive: Archive, file: str, table: str | None) -> list[pa.Table]:
        """Erase from a segment's table, a row group at a time. Return the edges that had an id."""
        store, edges, changed = archive.store, [], 0
        if table is None:  # a draft, which a killed compaction has left
            if self.drafts:
                store.delete(file)
            return []
        for part in store.read_parts(file):
            erased, count = self.pseudonyms.in_table(part)
            changed += count
            if count and self.drafts is None:
                self._inspect(part.filter(involves(part, self.pseudonyms.of)), table)
            if table in _OF_EDGES:
                own = erased.filter(involves(erased, self.pseudonyms.of.values()))
                own = own.drop_columns(COMMIT.name)
                edges.append(conformed(own, ARCHIVED["edges"], MISSING_COLUMNS["edges"]))
        self.rows += Counter({table: changed})
        if changed and self.drafts:
            parts = (self.pseudonyms.in_table(part)[0] for part in store.read_parts(file))
            store.write_parts(draft := self._draft(), parts)
            store.move(draft, file)
        return edges

    def _erase_run(self, archive: Archive, file: str, name: str, keys: KeyMap) -> None:
        store, folder = archive.store, Folder(self.config.history_config.folder)
        try:
            table, count = keys.renamed(open_runs(store, [file], folder)[file], name)
        except StorageError as error:
            if store.exists(file) and not isinstance(error, DamagedRun):
                raise
            self._drop_if_cut_short(archive, file, None)
            return
        self.rows += Counter(snapshots=count)
        if table and self.drafts:
            save_run(store, table.merged(folder), file, folder, self._draft())

    def _inspect(self, rows: pa.Table, table: str) -> None:
        self.met |= ids_in(rows) & self.pseudonyms.of.keys()
        if table in ("edges", "open windows") and "src" in rows.column_names:
            names = self.pseudonyms
            for edge in rows.select(["id", "categories"]).to_pylist():
                texts = [
                    f"'{each}'" for each in edge["categories"] if each and not each.isdecimal()
                ]
                text = " ".join([re.sub(r"[_|]", " ", edge["id"]), *texts])
                self.elsewhere += names.in_text(text) != text

    def _drop_if_cut_short(self, archive: Archive, file: str, commit: Commit | None) -> None:
        """Deal with a file that cannot be read, which a killed writer may have left half of."""
        store, last = archive.store, archive.last()
        named = [*(commit.tables.values() if commit else ()), *(last.working_files if last else ())]
        is_table = file.endswith(".parquet") and store.exists(file)
        is_whole = is_table and store.read_bytes(file)[4:].endswith(b"PAR1")
        if file in named or is_whole:
            raise StorageError(f"{store.locate(file)} cannot be read. Restore it, and try again.")
        if self.drafts:
            store.delete(file)

    def _draft(self) -> str:
        return f"{self.drafts}/{uuid.uuid4().hex}.draft"


def erase_pending(archive: Archive, config: Config) -> None:
    """Carry out the requests that a shard has yet to see. No worker may be writing to it."""
    erasures = ErasureStore(archive.store)
    for request in erasures.pending():
        # Listed first: a worker commits only once the shard is done, so none of these is later.
        files = archive.store.files_under(f"shard-{archive.shard}")
        if erasures.shard_rows(request, archive.shard) is None:
            eraser = eraser_for(request, erasures, config)
            eraser.erase_shard(archive, files)
            erasures.finish_shard(request, archive.shard, dict(eraser.rows))


def is_due(archive: Archive) -> bool:
    """Whether `erase_pending` has anything to do."""
    erasures = ErasureStore(archive.store)
    return any(erasures.shard_rows(each, archive.shard) is None for each in erasures.pending())


def eraser_for(request: ErasureRequest, erasures: ErasureStore, config: Config) -> Eraser:
    return Eraser(Pseudonyms(request.pseudonyms, config), config, erasures.folder(request))
