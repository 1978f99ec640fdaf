"""What has been done since the last commit, and the rows that it adds to the archive."""

from dataclasses import dataclass, field

import msgspec
import pyarrow as pa
import safetensors.torch

from ...streams.columns import INPUTS
from ...streams.records import Rejected, WindowSummary
from ...streams.windows.spec import WindowSpec
from ..engine import Outcome
from ..schemas import ARCHIVED


class Gap(msgspec.Struct, frozen=True):
    """Input that is known to be missing, and that the stream has gone on without."""

    topic: str
    detail: str


@dataclass(slots=True)
class Work:
    outcomes: list[Outcome] = field(default_factory=list)
    rejected: list[Rejected] = field(default_factory=list)
    gaps: list[Gap] = field(default_factory=list)

    @property
    def summaries(self) -> list[WindowSummary]:
        return [each.summary for each in self.outcomes if each.summary]

    def tables(self, spec: WindowSpec) -> dict[str, pa.Table]:
        """The ARCHIVED tables that gain rows."""
        as_dict, outcomes = msgspec.structs.asdict, self.outcomes
        records = {
            "windows": [
                as_dict(each)
                | {"start": spec.start(each.window), "end": spec.start(each.window + 1)}
                for each in self.summaries
            ],
            "model_states": [
                {
                    "window": each.summary.window,
                    "model": each.summary.model,
                    "state": safetensors.torch.save(each.incoming_state),
                }
                for each in outcomes
                if each.summary and len(each.scores)
            ],
            "rejected": list(map(as_dict, self.rejected)),
            "gaps": list(map(as_dict, self.gaps)),
        }
        parts = {name: [pa.Table.from_pylist(r, ARCHIVED[name])] for name, r in records.items()}
        parts |= {kind: [getattr(each.seen.window, kind) for each in outcomes] for kind in INPUTS}
        parts["applied_labels"] = [each.seen.applied for each in outcomes]
        parts["scores"] = [each.scores for each in outcomes]
        return {name: pa.concat_tables(each) for name, each in parts.items() if any(map(len, each))}
