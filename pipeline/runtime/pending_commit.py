"""What has been done since the last commit, and the rows that it adds to the archive."""

from dataclasses import dataclass, field
from typing import Any

import msgspec
import pyarrow as pa
import safetensors.torch

from ...streams.records.columns import INPUTS
from ...streams.records.types import Rejected, WindowSummary
from ...streams.windowing.spec import WindowSpec
from ..archive.tables import ALERTS, ARCHIVED, SCORES
from ..scoring.engine import WindowResult


class Gap(msgspec.Struct, frozen=True):
    """Input that is known to be missing, and that the stream has gone on without."""

    topic: str
    detail: str


@dataclass(slots=True)
class PendingCommit:
    """`outcomes` are of windows that have just closed; `arrears`, of ones collected earlier."""

    outcomes: list[WindowResult] = field(default_factory=list)
    arrears: list[WindowResult] = field(default_factory=list)
    rejected: list[Rejected] = field(default_factory=list)
    gaps: list[Gap] = field(default_factory=list)

    @property
    def scores(self) -> pa.Table:
        return pa.concat_tables([SCORES.empty_table(), *(each.scores for each in self._every)])

    @property
    def alerts(self) -> pa.Table:
        return pa.concat_tables([ALERTS.empty_table(), *(each.alerts for each in self._every)])

    @property
    def summaries(self) -> list[WindowSummary]:
        return [s for each in self._every if (s := each.summary) and s.model]

    @property
    def collected(self) -> list[WindowSummary]:
        return [each for each in self.closed if not each.model]

    @property
    def closed(self) -> list[WindowSummary]:
        return [each.summary for each in self.outcomes if each.summary]

    def tables(self, spec: WindowSpec) -> dict[str, pa.Table]:
        """The ARCHIVED tables that gain rows."""
        as_dict, outcomes = msgspec.structs.asdict, self.outcomes

        def as_row(summary: WindowSummary) -> dict[str, Any]:
            start = spec.start(summary.window)
            return as_dict(summary) | {"start": start, "end": start + spec.length}

        records = {
            "windows": list(map(as_row, self.summaries)),
            "collected": list(map(as_row, self.collected)),
            "model_states": [
                {
                    "window": each.summary.window,
                    "model": each.summary.model,
                    "state": safetensors.torch.save(each.incoming_state),
                }
                for each in self._every
                if each.summary and len(each.scores)
            ],
            "rejected": list(map(as_dict, self.rejected)),
            "gaps": list(map(as_dict, self.gaps)),
        }
        parts = {name: [pa.Table.from_pylist(r, ARCHIVED[name])] for name, r in records.items()}
        parts |= {
            kind: [getattr(each.context.window, kind) for each in outcomes] for kind in INPUTS
        }
        parts["applied_labels"] = [each.context.applied for each in outcomes]
        parts["scores"], parts["alerts"] = [self.scores], [self.alerts]
        parts["shadow_scores"] = [each.shadow_scores for each in outcomes]
        return {name: pa.concat_tables(each) for name, each in parts.items() if any(map(len, each))}

    @property
    def _every(self) -> list[WindowResult]:
        return self.arrears + self.outcomes
