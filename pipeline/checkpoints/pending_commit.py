"""What the next commit will add to the archive: closed windows' rows, and those of open windows."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import msgspec
import pyarrow as pa
import pyarrow.compute as pc
import safetensors.torch
from msgspec.structs import asdict

from ...streams.ingest.serde import Encoder
from ...streams.records import INPUTS, CaseUpdate, Rejected, WindowSummary, conflict_detail
from ...streams.windowing import NEVER, Windower, WindowSpec
from ..archive import ARCHIVED, Archive, Commit, Refill, open_rows
from ..cases import CaseGatherer, updates_in
from ..engine import ACCOUNT_SCORES, ALERTS, REVISIONS, RULE_HITS, SCORES, WindowResult, raised_in

# `save` adds the rows of open windows to each commit, and `restore` reads them back. They are kept
# in the archive because Kafka's retention may be shorter than a window.

_MOST_FILES = 64  # for each kind of input


def save(
    windower: Windower,
    last: Commit | None,
    add_file: Callable[[str, pa.Table], str],
    *,
    closed_any: bool,
) -> dict[str, list[str]]:
    """Add the open rows to the commit after `last`, and return all their files, by kind.

    Only new rows are written, unless most of what the old files hold is likely to be closed.

    Args:
        add_file: Adds a file of a given name to the commit, and returns its path.
        closed_any: Whether the commit closes any window.
    """

    def add_spilled(rows: pa.Table) -> str:
        return add_file(f"spilled-{len(windower.spilled)}.parquet", rows)

    saved, was_spilled = {}, last.spilled if last else {}
    for kind in INPUTS:
        earlier = last.open_rows.get(kind, []) if last else []
        files = [file for file in earlier if file not in was_spilled]
        spilled = [file for file in earlier if file in windower.spilled]
        newly_spilled = windower.spill(kind, add_spilled)
        rows = windower.unsaved_rows(kind)
        mostly_new = windower.count(kind) <= 2 * len(rows)
        if newly_spilled or len(files) >= _MOST_FILES or (closed_any and mostly_new):
            files, rows = [], windower.open_rows(kind)
        if len(rows):
            files = [*files, add_file(f"{kind}.parquet", rows)]
        saved[kind] = spilled + newly_spilled + files
    windower.mark_saved()
    return saved


def restore(windower: Windower, archive: Archive, commit: Commit) -> None:
    """Fill a new windower with the rows that were open at a commit. Spilled ones stay on disk."""
    windower.spilled = dict(commit.spilled)
    for kind in INPUTS:
        windower.add(kind, open_rows(archive, commit, kind, skip=commit.spilled))
    windower.mark_saved()


def unspill(windower: Windower, archive: Archive, commit: Commit) -> None:
    """Read back the spilled file that is needed first. `commit` is the last, and is published."""
    file = windower.next_spilled()
    for kind in INPUTS:
        if file in commit.open_rows[kind]:
            windower.unspill(file, kind, archive.read(file, kind))


class Gap(msgspec.Struct, frozen=True):
    """Input that is known to be missing, and that the stream has gone on without."""

    topic: str
    detail: str


@dataclass(slots=True)
class PendingCommit:
    """Everything that the next commit will make durable and publish.

    Attributes:
        results: The results of the windows that have just closed.
        backlog: The results of earlier windows that were *collected* (archived unscored, for lack
            of a model), and have just been scored.
        rejected: Input that could not be used.
        gaps: Input that is missing.
        case_log: What has become of each window's alerts, as far as `gather_cases` has come.
    """

    results: list[WindowResult] = field(default_factory=list)
    backlog: list[WindowResult] = field(default_factory=list)
    rejected: list[Rejected] = field(default_factory=list)
    gaps: list[Gap] = field(default_factory=list)
    case_log: list[pa.Table] = field(default_factory=list)

    def add(self, result: WindowResult, topic: str, encoder: Encoder) -> None:
        """Add a window that has just closed, and reject those of its edges that reused an id.

        Their raw messages are gone by now, so `encoder` writes what was decoded from `topic`.
        """
        self.results.append(result)
        origins = result.conflicts.select(["id", "partition", "offset"]).to_pylist()
        for row, value in zip(origins, encoder.inputs("edges", result.conflicts), strict=True):
            detail = conflict_detail(row["id"])
            self.rejected.append(
                Rejected.of("id_conflict", detail, topic, row["partition"], row["offset"], value)
            )

    def gather_cases(self, gatherer: CaseGatherer) -> None:
        """Put into cases the alerts of those windows that have been added since the last call."""
        self.case_log += map(gatherer.gather, self._all[len(self.case_log) :])

    @property
    def case_updates(self) -> list[CaseUpdate]:
        return [update for log in self.case_log for update in updates_in(log)]

    @property
    def scores(self) -> pa.Table:
        return pa.concat_tables([SCORES.empty_table(), *(each.scores for each in self._all)])

    @property
    def alerts(self) -> pa.Table:
        return pa.concat_tables([ALERTS.empty_table(), *(each.alerts for each in self._all)])

    @property
    def revisions(self) -> pa.Table:
        return pa.concat_tables([REVISIONS.empty_table(), *(each.revisions for each in self._all)])

    @property
    def account_scores(self) -> pa.Table:
        parts = (each.account_scores for each in self._all)
        return pa.concat_tables([ACCOUNT_SCORES.empty_table(), *parts])

    @property
    def summaries(self) -> list[WindowSummary]:
        """The summaries of the windows that have been scored."""
        return [each.summary for each in self._all if each.summary and each.summary.model]

    @property
    def closed(self) -> list[WindowSummary]:
        """The summaries of the windows that have just closed, whether or not they were scored."""
        return [each.summary for each in self.results if each.summary]

    @property
    def collected(self) -> list[WindowSummary]:
        """The summaries of the windows that have just closed with no model to score them."""
        return [each for each in self.closed if not each.model]

    def unpublished(self, commit: Commit) -> "PendingCommit":
        """What is pending, without what Kafka has had from before a rebuild or a restore."""
        refill = commit.refill or Refill(NEVER, NEVER, {})
        first_scored = max(commit.published_from, refill.first_unscored)
        results = [
            each
            for each in self.results
            if each.window.index
            >= (refill.first_unscored if len(each.scores) else refill.first_open)
        ]
        # An edge that reuses an id is rejected only as its window closes.
        conflicts = {
            (row["partition"], row["offset"])
            for each in results
            for row in each.conflicts.select(["partition", "offset"]).to_pylist()
        }
        rejected = [
            each
            for each in self.rejected
            if not refill.had_read(each.topic, each.partition, each.offset)
            or (each.reason == "id_conflict" and (each.partition, each.offset) in conflicts)
        ]
        backlog = [each for each in self.backlog if each.window.index >= first_scored]
        windows = pa.array([each.window.index for each in backlog + results], pa.int64())
        case_log = [each.filter(pc.is_in(raised_in(each), windows)) for each in self.case_log]
        return replace(self, results=results, backlog=backlog, rejected=rejected, case_log=case_log)

    def tables(self, spec: WindowSpec) -> dict[str, pa.Table]:
        """The new rows of each `ARCHIVED` table that gains any."""

        def as_row(summary: WindowSummary) -> dict[str, Any]:
            start = spec.start(summary.window)
            return asdict(summary) | {"start": start, "end": start + spec.length}

        records = {
            "windows": list(map(as_row, self.summaries)),
            "collected": list(map(as_row, self.collected)),
            "model_states": [
                {
                    "window": each.summary.window,
                    "model": each.summary.model,
                    "state": safetensors.torch.save(each.incoming_state),
                }
                for each in self._all
                if each.summary and len(each.scores)
            ],
            "rejected": list(map(asdict, self.rejected)),
            "gaps": list(map(asdict, self.gaps)),
        }
        parts = {name: [pa.Table.from_pylist(r, ARCHIVED[name])] for name, r in records.items()}
        parts |= {kind: [getattr(each.window, kind) for each in self.results] for kind in INPUTS}
        parts["updates"] = [each.updates for each in self.results]
        parts["applied_labels"] = [each.applied_labels for each in self.results]
        parts["scores"], parts["alerts"] = [self.scores], [self.alerts]
        parts["revisions"], parts["account_scores"] = [self.revisions], [self.account_scores]
        parts["suspects"] = [each.suspect_log for each in self._all]
        parts["case_log"] = self.case_log
        parts["shadow_scores"] = [each.shadow_scores for each in self.results]
        # A backlog's rows were recorded when they were collected, by the rules of that time.
        parts["rule_hits"] = [_rule_hits(each.decided) for each in self.results]
        return {name: pa.concat_tables(each) for name, each in parts.items() if any(map(len, each))}

    @property
    def _all(self) -> list[WindowResult]:
        return self.backlog + self.results


def _rule_hits(decided: pa.Table) -> pa.Table:
    counts = (pc.list_value_length(decided[name]) for name in ("rules", "shadow_rules"))
    return decided.select(RULE_HITS.names).filter(pc.greater(pc.add(*counts), pa.scalar(0)))
