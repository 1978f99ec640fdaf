"""Replays the archive with an arrival model, to see how far served inputs were from training's.

Payments reach a server in another order than that of their times, and labels reach it later than
their dates. So its inputs can differ from those that a replay of the archive gives to training.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ....streams.records import columns
from ...archive import Archive
from ...checkpoints import ArchiveReplay, SuspectReplay
from ...config import Config
from ...engine import Model, reaches_threshold
from ...features import feature_set_for
from ...state import find, hash_ids
from .arrival_quality import as_stopped, decisions_in, mature_shards
from .labelled_scores import LabelledScores
from .quality import Quality

_NAMED_COLUMNS = 5
_TOLERANCE = 0.01  # of an input's size, or of 1 if it is smaller


@dataclass(frozen=True, slots=True)
class Skew:
    """How far some decisions of a model were from those that its training would have made.

    Attributes:
        decisions: How many were compared.
        inputs_differ: The share of their inputs that differ by over 1%.
        mean_score_difference: The mean of the absolute differences of the scores.
        flags_differ: The share that is on the other side of the threshold for review.
        columns: The inputs that differ most often, each with the share of decisions.
    """

    decisions: int
    inputs_differ: float
    mean_score_difference: float
    flags_differ: float
    columns: dict[str, float]


@dataclass(frozen=True, slots=True)
class Replayed:
    """An arrival model's quality on the archive's own order, and the skew of its decisions."""

    quality: Quality | None
    skew: Skew | None


def replay_arrivals(archive: Archive, config: Config, count: int, model: Model) -> Replayed:
    """Score the archive with an arrival model, from the last `count` mature windows on."""
    features, detector = feature_set_for(config, model.feature_set), model.detector
    labelled, skew = [], _SkewMeter(model)
    for shard, mature in mature_shards(archive, config, count):
        windows = range(mature.windows.start, mature.last.progress.first_open)
        replay = ArchiveReplay(shard, config, mature.last, windows, features.state_names)
        decided = set(
            columns.array(decisions_in(shard, windows, ["id", "window"]), "window").tolist()
        )
        limits = config.suspect_limits if model.metadata.arrival_reads_suspicion else None
        suspects = limits and SuspectReplay(shard, mature.last, limits, windows.start)
        for context in replay.contexts():
            window = context.window.index
            edges = context.window.edges
            snapshot = features.compute(context)
            if suspects:
                found = suspects.before(context).found_by(context, config.axis.day)
                snapshot = features.with_suspicion(snapshot, found)
            scores, _ = detector.score(snapshot, {})
            if window in decided:
                served = decisions_in(
                    shard, range(window, window + 1), ["id", "model", "score", "inputs"]
                )
                skew.add(served, edges, snapshot.rows("edge"), scores)
            unseen = ~model.in_sample(context, shard.shard)
            if window in mature.windows and unseen.any():
                example = mature.truth.example(context, snapshot)
                flagged = reaches_threshold(scores, detector.threshold)
                rows: Any = (example.y, scores, flagged, ~example.missing, example.at_stake)
                labelled.append(as_stopped(LabelledScores.of(*(each[unseen] for each in rows))))
    quality = (
        Quality.of(model.version, False, None, LabelledScores.pool(labelled)) if labelled else None
    )
    return Replayed(quality, skew.result())


class _SkewMeter:
    """Sums up the differences between served and replayed rows."""

    def __init__(self, model: Model) -> None:
        self._model, names = model, model.metadata.features
        self._columns = [f"{end}.{name}" for end in ("src", "dst") for name in names["nodes"]]
        self._columns += names["edges"]
        self._differing = np.zeros(len(self._columns))
        self._count = self._flags = self._distance = 0

    def add(self, served: pa.Table, edges: pa.Table, inputs: Any, scores: Any) -> None:
        """Compare the model's `served` decisions with a window's replayed `inputs` and `scores`."""
        is_own = pc.field("model") == self._model.version
        served = served.filter(is_own & pc.field("inputs").is_valid())
        row = find(hash_ids(edges["id"]), hash_ids(served["id"]))
        served, row = served.filter(row >= 0), row[row >= 0]
        theirs = pc.list_flatten(served["inputs"]).to_numpy().reshape(len(row), inputs.shape[1])
        same = np.isclose(theirs, inputs[row], _TOLERANCE, _TOLERANCE, equal_nan=True)
        both = np.stack([columns.array(served, "score"), scores[row]])
        flagged = reaches_threshold(both, self._model.detector.threshold)
        self._count += len(row)
        self._differing += (~same).sum(0)
        self._flags += int((flagged[0] != flagged[1]).sum())
        self._distance += float(np.abs(both[0] - both[1]).sum())

    def result(self) -> Skew | None:
        if not self._count:
            return None
        shares = self._differing / self._count
        worst = np.argsort(-shares, kind="stable")[:_NAMED_COLUMNS]
        return Skew(
            decisions=self._count,
            inputs_differ=float(shares.mean()),
            mean_score_difference=self._distance / self._count,
            flags_differ=self._flags / self._count,
            columns={self._columns[n]: float(shares[n]) for n in worst if shares[n]},
        )
