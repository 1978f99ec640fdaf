"""The quality of the decisions that `serve` made, and how far their inputs were from training's.

Payments reach a server in another order than that of their times, and labels reach it later than
their dates. So its inputs can differ from those that a replay of the archive gives to training.
"""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ....streams.records import columns
from ...archive import Archive, DecisionFiles
from ...cases import outcomes_of
from ...checkpoints import ArchiveReplay, SuspectReplay
from ...config import Config
from ...engine import Model, reaches_threshold
from ...features import feature_set_for
from ...state import find, hash_ids, number
from .labelled_scores import LabelledScores, MatureWindows, WindowScores, as_labels_show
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


def measure_decisions(archive: Archive, config: Config, count: int) -> list[Quality]:
    """Each model's decisions in the last `count` mature windows. The rules alone are model ""."""
    parts = defaultdict(list)
    wanted = ["id", "src", "dst", "time", "window", "amount", "model", "score", "action"]
    wanted += ["status"]  # the request's own, so that what was blocked is measured too
    for shard, mature in _mature(archive, config, count):
        rows = _decisions(shard, mature.windows, wanted)
        for name, if_none in (("model", ""), ("score", 0.0)):
            rows = rows.set_column(
                wanted.index(name), name, rows[name].fill_null(pa.scalar(if_none))
            )
        for model in rows["model"].unique().to_pylist():
            own = rows.filter(pc.field("model") == model)
            flagged = np.asarray(pc.not_equal(own["action"], pa.scalar("allow")))
            scores = WindowScores.of(mature.windows.start, own, flagged)
            parts[model].append(_as_stopped(LabelledScores.look_up([scores], mature.truth)))
    return [
        Quality.of(model, False, None, LabelledScores.pool(rows)) for model, rows in parts.items()
    ]


def replay_arrivals(archive: Archive, config: Config, count: int, model: Model) -> Replayed:
    """Score the archive with an arrival model, from the last `count` mature windows on."""
    features, detector = feature_set_for(config, model.feature_set), model.detector
    labelled, skew = [], _SkewMeter(model)
    for shard, mature in _mature(archive, config, count):
        windows = range(mature.windows.start, mature.last.progress.first_open)
        replay = ArchiveReplay(shard, config, mature.last, windows, features.state_names)
        decided = set(
            columns.array(_decisions(shard, windows, ["id", "window"]), "window").tolist()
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
                served = _decisions(
                    shard, range(window, window + 1), ["id", "model", "score", "inputs"]
                )
                skew.add(served, edges, snapshot.rows("edge"), scores)
            unseen = ~model.in_sample(context, shard.shard)
            if window in mature.windows and unseen.any():
                example = mature.truth.example(context, snapshot)
                flagged = reaches_threshold(scores, detector.threshold)
                rows: Any = (example.y, scores, flagged, ~example.missing, example.at_stake)
                labelled.append(_as_stopped(LabelledScores.of(*(each[unseen] for each in rows))))
    quality = (
        Quality.of(model.version, False, None, LabelledScores.pool(labelled)) if labelled else None
    )
    return Replayed(quality, skew.result())


def _as_stopped(rows: LabelledScores) -> LabelledScores:
    """Rows whose alerts are decisions at arrival, by those alone."""
    return replace(rows, outcomes=outcomes_of(rows.alerts, False, False))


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


def _mature(
    archive: Archive, config: Config, count: int
) -> Iterator[tuple[Archive, MatureWindows]]:
    config = as_labels_show(archive, config)
    for shard in archive.shards():
        if mature := MatureWindows.of(shard, config, count):
            yield shard, mature


def _decisions(shard: Archive, windows: range, wanted: list[str]) -> pa.Table:
    """A shard's decisions in some windows. Of two servers' on one edge, the first file's counts."""
    window = pc.field("window")
    where = (pc.field("shard") == shard.shard) & (window >= windows.start) & (window < windows.stop)
    rows = DecisionFiles(shard).select(where, wanted)
    return rows.take(number(hash_ids(rows["id"]))[0])
