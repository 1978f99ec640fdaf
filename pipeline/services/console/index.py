"""The console's index: a DuckDB file with what the pages need of the archive.

It holds the alerts and the labels but not the other scores, so a page's cost does not grow with
those. It is rebuilt at each start, and nothing is kept only here.
"""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from threading import Condition, Lock
from typing import Any

import duckdb
import pyarrow as pa
import pyarrow.compute as pc
from msgspec.structs import asdict

from ....streams.errors import StorageError
from ....streams.records import PAYMENT_DETAILS
from ....streams.windowing import FOREVER
from ...archive import (
    ARCHIVED,
    HELD_DECISIONS,
    VERDICTS,
    Archive,
    Commit,
    DecisionFiles,
    MetadataStore,
    Resolutions,
    UserAction,
    as_updated,
    not_yet_due,
    open_rows,
    require_same_stream,
)
from ...config import Config
from . import accounts, holds, rejected
from .cases.index import CaseIndex
from .labels import ShardLabels
from .queries import Row, SqlCursor

_COMMITS_AT_ONCE = 50
_LABEL = ["id", "label", "known_at", "window", "partition", "offset"]
_SUMMARY = [n for n in ARCHIVED["windows"].names if n not in ("offsets", "timings_ms")]

# waiting_labels: Labels that the worker has read, but whose window has not closed.
# own_labels: Verdicts given in a console. Until `archived`, they count as the latest labels.
# alert_labels: The label that holds for the alert number `n`.
# changed: The ids whose alerts must be relabelled.
_TABLES = """
CREATE SEQUENCE numbers;
CREATE TABLE alerts AS SELECT *, nextval('numbers') AS n FROM no_alerts;
CREATE TABLE windows AS FROM no_windows;
CREATE TABLE archived_labels AS FROM no_labels;
CREATE TABLE waiting_labels AS SELECT *, 0::BIGINT AS shard FROM no_labels;
CREATE TABLE own_labels AS
    SELECT *, '' AS who, false AS verified, NULL::TIMESTAMP AS time, false AS archived
    FROM no_labels;
CREATE TABLE alert_labels (n BIGINT, label TINYINT);
CREATE TABLE changed (id TEXT);
CREATE TABLE commits (shard BIGINT, sequence BIGINT, first_open BIGINT, policy TEXT);
CREATE VIEW labels AS
    SELECT id, label, known_at, "window", partition, "offset"
    FROM (
        FROM archived_labels UNION ALL BY NAME FROM waiting_labels
        UNION ALL BY NAME FROM own_labels WHERE NOT archived
    );
CREATE VIEW labelled_alerts AS FROM alerts LEFT JOIN alert_labels USING (n);
"""

# These statements take an Arrow table, `new`.
_MARK_CHANGED = "INSERT INTO changed SELECT id FROM new SEMI JOIN alerts USING (id)"
_ADD_VERDICTS = """
INSERT INTO own_labels BY NAME
    SELECT new.*, (id, partition, "offset") IN (
        SELECT (id, partition, "offset") FROM labels SEMI JOIN new USING (id)
    ) AS archived FROM new;
INSERT INTO changed SELECT id FROM new
"""
_MARK_ARCHIVED = """
UPDATE own_labels AS own SET archived = true FROM new
WHERE own.id = new.id AND own.partition = new.partition AND own."offset" = new."offset"
"""


class Index:
    """Copies each commit's alerts, labels and summaries into a database in `folder`.

    Attributes:
        last: Each shard's latest commit that has been copied.
        labels: Each shard's label lookups.
        cases: The part of the index that holds the cases.
        is_whole: Whether it has been through the archive since it was last empty.
    """

    def __init__(self, archive: Archive, config: Config, folder: Path) -> None:
        self.last: dict[int, Commit] = {}
        self.labels: dict[int, ShardLabels] = {}
        self.cases, self.is_whole = CaseIndex(), False
        self._actions: set[str] = set()  # the ids of those that have been taken in
        self._resolutions: set[str] = set()  # likewise, their keys
        self._decision_files: set[str] = set()
        self._held = HELD_DECISIONS.empty_table()  # as they were last read
        self._archive, self._config, self._lock = archive, config, Lock()
        self._transactions, self._is_closing, self._usage = 0, False, Condition()
        settings: Any = {"memory_limit": "1GB", "autoinstall_known_extensions": False}
        self._database = duckdb.connect(folder / "index.duckdb", config=settings)
        with self._write_transaction() as cursor:
            cursor.execute(
                _TABLES,
                no_alerts=ARCHIVED["alerts"].empty_table(),
                no_windows=ARCHIVED["windows"].empty_table().select(_SUMMARY),
                no_labels=ARCHIVED["labels"].empty_table().select(_LABEL),
            )
            cursor.execute(CaseIndex.TABLES + rejected.TABLES + accounts.TABLES)
            holds.create_tables(cursor)

    @contextmanager
    def transaction(self) -> Iterator[SqlCursor]:
        """Open a transaction, which sees one consistent state of the index."""
        with self._usage:  # a DuckDB connection takes one call at a time, even for a cursor
            if self._is_closing:
                raise StorageError("The console is stopping.")
            cursor = self._database.cursor()
            self._transactions += 1
        try:
            with cursor:  # closing it rolls back what has not committed
                yield SqlCursor(cursor.begin())
                cursor.commit()
        finally:
            with self._usage:
                self._transactions -= 1
                self._usage.notify_all()

    def refresh(self, on_progress: Callable[[int, int], None] = lambda *_: None) -> None:
        """Copy the commits made since the last call. Only one thread may call it."""
        if any(_is_undone(self._archive.for_shard(n), known) for n, known in self.last.items()):
            self.reset()
        for shard in self._archive.shards():
            known = self.last.get(shard.shard)
            if last := _newer(shard, known):
                require_same_stream(last, self._config)
                with self._write_transaction() as cursor:
                    labels = self.labels.setdefault(shard.shard, ShardLabels(shard, self._config))
                    labels.follow(last)
                    self._add_commits(cursor, shard, known, last, on_progress)
                    if known is None:
                        self.cases.apply_moves(cursor)
                    self._follow_holds(cursor, {shard.shard: last})
                # A new dict, since the pages' threads may be iterating over the old one.
                self.last = self.last | {shard.shard: last}
        self.read_holds()
        self.is_whole = True

    def read_holds(self) -> None:
        """Take in the payments that servers have held. Only the thread that refreshes may."""
        held, files = DecisionFiles(self._archive).held(self._decision_files)
        if len(held) and held != self._held:
            with self._write_transaction() as cursor:
                if holds.add_decisions(cursor, held):
                    for shard in set(map(int, held["shard"].to_numpy())) - self.labels.keys():
                        self.labels[shard] = ShardLabels(
                            self._archive.for_shard(shard), self._config
                        )
                    self.cases.apply_moves(cursor)
                    self._follow_holds(cursor, self.last)
        self._held, self._decision_files = held, self._decision_files | set(files)

    def read_resolutions(self) -> None:
        """Take in the archive's resolutions that are new here."""
        found = Resolutions(self._archive.store).each(exclude=self._resolutions)
        with self._write_transaction() as cursor:
            if new := [each for key, each in found.items() if key not in self._resolutions]:
                holds.add_resolutions(cursor, new)
                self._follow_holds(cursor, {})
            self._resolutions = self._resolutions | found.keys()

    def read_actions(self) -> None:
        """Take in the archive's actions that are new here, whichever console they were taken in."""
        self.add_actions(MetadataStore(self._archive.store).actions(exclude=self._actions))
        self.read_resolutions()

    def add_actions(self, actions: Iterable[UserAction]) -> None:
        """Show actions at once: verdicts too, though the worker has yet to archive their labels."""
        with self._write_transaction() as cursor:
            new = [a for a in actions if a.outcome != "begun" and a.id not in self._actions]
            if verdicts := [row for action in new for row in _verdict_rows(action)]:
                cursor.execute(_ADD_VERDICTS, new=pa.Table.from_pylist(verdicts))
            if new:
                accounts.add_actions(cursor, new)
                self.cases.add_actions(cursor, new)
                self._relabel_alerts(cursor)
            self._actions |= {action.id for action in new}

    def reset(self) -> None:
        """Drop everything, and read the actions again. Only the thread that refreshes may."""
        self.is_whole = False
        with self._write_transaction() as cursor:
            for table in cursor.rows("SELECT table_name FROM duckdb_tables() WHERE NOT temporary"):
                cursor.execute(f"DELETE FROM {table['table_name']}")
            self.last, self.labels, self.cases, self._actions = {}, {}, CaseIndex(), set()
            self._resolutions, self._decision_files, self._held = set(), set(), self._held[:0]
        self.read_actions()

    def close(self) -> None:
        """Refuse new transactions, and wait for those that pages still have open."""
        with self._usage:
            self._is_closing = True
            self._usage.wait_for(lambda: not self._transactions)
            self._database.close()

    @contextmanager
    def _write_transaction(self) -> Iterator[SqlCursor]:
        try:
            with self._lock, self.transaction() as cursor:
                yield cursor
        except (duckdb.IOException, duckdb.OutOfMemoryException, duckdb.FatalException) as error:
            raise StorageError(f"The console's index, under $TMPDIR, failed: {error}") from error

    def _follow_holds(self, cursor: SqlCursor, lasts: dict[int, Commit]) -> None:
        """Bring held payments and their alerts in line, as of some shards' commits, and sum up."""
        if cursor.row("FROM held LIMIT 1"):
            holds.join_alerts(cursor, self.cases)
            for shard, last in lasts.items():
                holds.add_close_scores(cursor, self._archive.for_shard(shard), last)
            cursor.execute(_update_alerts(holds.AS_UPDATES))
        self._relabel_alerts(cursor)

    def _relabel_alerts(self, cursor: SqlCursor) -> None:
        """Decide the labels of the alerts whose ids have `changed`, and sum up their cases."""
        for shard, labels in self.labels.items():
            alerts = cursor.table(
                """SELECT n, id, "window", time FROM alerts SEMI JOIN changed USING (id)
                WHERE shard = $shard""",
                shard=shard,
            )
            if len(alerts):
                cursor.execute(
                    """DELETE FROM alert_labels WHERE n IN (SELECT n FROM new);
                    INSERT INTO alert_labels SELECT n, label FROM new WHERE label IS NOT NULL""",
                    new=alerts.append_column("label", labels.of_alerts(cursor, alerts)),
                )
        self.cases.summarise(cursor)
        cursor.execute("DELETE FROM changed")

    def _add_commits(
        self,
        cursor: SqlCursor,
        shard: Archive,
        known: Commit | None,
        last: Commit,
        on_progress: Callable[[int, int], None],
    ) -> None:
        first = max(known.sequence + 1 if known else 0, last.start)
        commits, batch = shard.commits(last, first), []
        for commit in commits:
            batch.append(commit)
            if len(batch) == _COMMITS_AT_ONCE or commit.sequence == last.sequence:
                self._add(cursor, shard, batch)
                self._add_labels(cursor, shard, batch)
                if known and self._config.task == "edge":
                    # A new edge may reuse the id of an older alert. A label that arrived just
                    # before the new edge then belongs to it, so the alert must be relabelled.
                    edges = shard.select(_sequences(batch), "edges", columns=["id"])
                    cursor.execute(_MARK_CHANGED, new=edges)
                on_progress(commit.sequence - first + 1, last.sequence - first + 1)
                batch = []
        self._replace_waiting_labels(cursor, shard, last)
        if last.base and known and last.start > known.start:
            _expire(cursor, last)

    @property
    def _decided_labels(self) -> pc.Expression:
        return (pc.field("kind") == self._config.task) & pc.field("undecided").is_null()

    def _add_labels(self, cursor: SqlCursor, shard: Archive, commits: list[Commit]) -> None:
        new = shard.select(_sequences(commits), "labels", self._decided_labels, _LABEL)
        source = "new"
        if self._config.sharded:  # every shard reads all labels, and any may archive one first
            source += ' ANTI JOIN archived_labels USING (id, partition, "offset")'
        cursor.execute(f"INSERT INTO archived_labels FROM {source}; {_MARK_ARCHIVED}", new=new)
        cursor.execute(_MARK_CHANGED, new=new)
        if self._config.task == "edge":
            given = shard.select(_sequences(commits), "labels", accounts.DECIDED, accounts.COLUMNS)
            accounts.add_labels(cursor, given)

    def _replace_waiting_labels(self, cursor: SqlCursor, shard: Archive, last: Commit) -> None:
        try:
            waiting = open_rows(shard, last, "labels", skip=not_yet_due(last))
        except StorageError:
            if shard.commit(last.sequence + 1) is None:
                raise
            return  # the next commit has replaced those files, and is about to be taken in
        # A replay publishes labels far ahead of the edges. Hide those of future windows.
        due = pc.field("window") <= last.progress.first_open
        if self._config.task == "edge":
            accounts.add_labels(cursor, waiting.filter(due & accounts.DECIDED))
        new = waiting.filter(due & self._decided_labels).select(_LABEL)
        cursor.execute(
            """INSERT INTO changed SELECT id FROM (
                SELECT *, $shard FROM new EXCEPT FROM waiting_labels
            )""",
            new=new,
            shard=last.shard,
        )
        cursor.execute("DELETE FROM waiting_labels WHERE shard = $shard", shard=last.shard)
        cursor.execute(
            "INSERT INTO waiting_labels SELECT *, $shard FROM new", new=new, shard=last.shard
        )
        cursor.execute(_MARK_ARCHIVED, new=new)

    def _add(self, cursor: SqlCursor, shard: Archive, commits: list[Commit]) -> None:
        def new(table: str, columns: list[str] | None = None) -> pa.Table:
            return shard.select(_sequences(commits), table, columns=columns)

        cursor.execute(
            """INSERT INTO alerts SELECT *, nextval('numbers') FROM new;
            INSERT INTO changed SELECT id FROM new""",
            new=(alerts := new("alerts")),
        )
        # A revision's alert has the payment as its own window left it.
        revised = alerts.filter(alerts["revised_in"].is_valid())
        earlier = (
            shard.since(commits[-1], pc.min(revised["window"]).as_py()) if revised else range(0)
        )
        missed = shard.select(
            earlier, "updates", pc.field("id").isin(revised["id"].combine_chunks())
        )
        if len(updates := pa.concat_tables([missed, new("updates")])):
            cursor.execute(_update_alerts("updates"), updates=updates)
        # A window that closed with no model is "collected". Its scored summary replaces that one.
        for table in ("collected", "windows"):
            cursor.execute(
                """DELETE FROM windows WHERE (shard, "window") IN (SELECT shard, "window" FROM new);
                INSERT INTO windows FROM new""",
                new=new(table, _SUMMARY),
            )
        self.cases.add_log(cursor, new("case_log"))
        if limits := self._config.suspect_limits:
            accounts.add_risks(cursor, new("account_scores"))
            accounts.drop_stale_risks(cursor, commits[-1], limits)
        described = [
            {
                "shard": each.shard,
                "sequence": each.sequence,
                "first_open": each.progress.first_open,
                "policy": each.policy,
            }
            for each in commits
        ]
        cursor.execute("INSERT INTO commits BY NAME FROM new", new=pa.Table.from_pylist(described))
        rejected.add(cursor, shard, commits)


def _update_alerts(updates: str) -> str:
    """The statements that give the alerts the statuses and amounts in a table of updates."""
    names = ["amount", *PAYMENT_DETAILS]
    own = f"(SELECT n, id, src, dst, {', '.join(names)} FROM alerts SEMI JOIN {updates} USING (id))"
    return f"""CREATE OR REPLACE TEMP TABLE updated AS {as_updated(own, updates)} EXCEPT FROM {own};
    UPDATE alerts SET {", ".join(f"{each} = updated.{each}" for each in names)}
        FROM updated WHERE alerts.n = updated.n;
    INSERT INTO changed SELECT id FROM updated"""


def _verdict_rows(action: UserAction) -> Iterator[Row]:
    """The rows of `own_labels` for an action's verdicts."""
    for id, verdict, label in action.verdicts if action.outcome == "done" else ():
        yield asdict(label) | {
            "id": id,
            "label": VERDICTS[verdict],
            "window": FOREVER,
            "who": action.who,
            "verified": bool(action.verified_as),
            "time": action.time.replace(tzinfo=None),
        }


def _sequences(commits: list[Commit]) -> range:
    return range(commits[0].sequence, commits[-1].sequence + 1)


def _is_undone(shard: Archive, known: Commit) -> bool:
    """Whether a commit that was copied is gone, as when an older archive has been restored."""
    if shard.commit(known.sequence) == known:
        return False
    return (last := shard.last()) is None or last.start <= known.sequence


def _newer(shard: Archive, known: Commit | None) -> Commit | None:
    """The last commit, unless it is `known`. Only the first call lists all manifests."""
    if known is None or shard.commit(known.sequence) is None:  # retention has overtaken us
        return shard.last()
    last = known
    while commit := shard.commit(last.sequence + 1):
        last = commit
    return None if last is known else last


def _expire(cursor: SqlCursor, last: Commit) -> None:
    """Delete what retention has removed from the archive: all before the commit `last.start`."""
    assert last.base
    old = {"shard": last.shard, "window": last.base.first_open, "sequence": last.start}
    for table, window in (("alerts", 'coalesce(revised_in, "window")'), ("windows", '"window"')):
        cursor.execute(f"DELETE FROM {table} WHERE shard = $shard AND {window} < $window", **old)
    for table in ("commits", "rejected", "rejected_counts"):
        cursor.execute(f"DELETE FROM {table} WHERE shard = $shard AND sequence < $sequence", **old)
    cursor.execute("DELETE FROM alert_labels WHERE n NOT IN (SELECT n FROM alerts)")
    cursor.execute("DELETE FROM held WHERE n NOT IN (SELECT n FROM alerts)")
    CaseIndex.expire(cursor)
    cursor.execute(
        'DELETE FROM archived_labels WHERE "window" < (SELECT min("window") FROM windows)'
    )
