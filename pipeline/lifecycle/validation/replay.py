"""Scores the windows that a version has not seen, as the stream would, and keeps a sample."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from ....models.core import UNLABELLED, origins_of
from ....streams.records import columns
from ....streams.windowing import Window, split_by_window
from ...config import Config
from ...engine import WARM_UP_WINDOWS, Engine, Model, ServedModel, WindowResult, reaches_threshold
from ...labels import GroundTruth, LabelCensus, Maturity, Subjects, presumes_licit
from ...state import hash_ids, magnitudes
from ..training import TrainingSource, ground_truth, with_delay_of
from .baseline import OwnFields

MOST_ROWS = 200_000  # that are kept, besides frauds and alerts. Of more, a weighted sample is.

Columns = dict[str, NDArray[Any]]


@dataclass(frozen=True, slots=True)
class UnseenRows:
    """A sample of the rows that a version was not fitted on. It has every fraud and every alert.

    Attributes:
        columns: Each row's `key`, `window`, `origin`, `amount`, and the `weight` of rows that it
            stands for; its `label`, which is UNLABELLED where it does not count; whether a
            revision has alerted on it, as `raised_later`; and each
            `category.<name>`.
        scores: By scorer: "close", and any of "arrival", "revised", "champion.close",
            "champion.arrival" and "own_fields". A champion's is NaN on a row that it has seen.
        counts: All rows, as `fraud`, `licit`, `presumed`, `unlabelled` or `withheld`.
        reasons: The model's alerts that name each reason's code; with "" all that have any.
        first_reasons: Those that name it first.
    """

    columns: Columns
    scores: Columns
    counts: Counter[str]
    reasons: Counter[str]
    first_reasons: Counter[str]
    presumed_licit: bool
    mature_after: str | int


def replay_unseen(
    sources: Sequence[TrainingSource],
    config: Config,
    model: Model,
    champion: Model | None,
    on_window: Callable[[int, int], None],
) -> UnseenRows | None:
    """Replay each graph's past. The result is None if nothing follows the model's own windows."""
    first = model.metadata.fitted.stop
    if not (sources := [each for each in sources if each.span.stop > first]):
        return None
    config = with_delay_of(sources[0], config)
    scorers = {"close": model, "arrival": model.at_arrival()}
    if champion:
        scorers |= {"champion.close": champion, "champion.arrival": champion.at_arrival()}
    unseen = sum(each.count_edges(first) for each in sources)
    seen = sum(each.count_edges(each.span.start) for each in sources) - unseen
    sample = _Sample(config, model, _share_of(unseen), OwnFields(config, _share_of(seen)))
    for source in sources:
        truth = ground_truth(source, config, Maturity.of(config), now=source.reported_until)
        runs = {
            name: _Run(each, source, config, first, with_reasons=name == "close")
            for name, each in scorers.items()
            if each
        }
        for window in source.windows():
            results = {name: run.step(window) for name, run in runs.items()}
            if window.index in model.metadata.fitted:
                sample.baseline.learn_from(window, truth)
            elif closed := results["close"]:
                sample.add(closed, results, truth)
            on_window(min(window.index - source.span.start + 1, len(source.span)), len(source.span))
        sample.end_graph()
    return sample.finished()


def _share_of(rows: int) -> float:
    return min(MOST_ROWS / max(rows, 1), 1)


class _Run:
    """One model's engine, which only keeps history until the window `first` or its own last.

    It then begins with an empty suspect graph: its scores of the rows that it was fitted on would
    give their labels away.
    """

    def __init__(
        self,
        model: Model,
        source: TrainingSource,
        config: Config,
        first: int,
        *,
        with_reasons: bool,
    ) -> None:
        self._engine = engine = Engine(config, ServedModel(model), with_reasons=with_reasons)
        engine.history = source.history(config, engine.history.components)
        self._first = max(first, model.metadata.fitted.stop)
        # It moves the same history and the same model's state on, but suspects of its own.
        self._warm_up = Engine(config, ServedModel(model))
        self._warm_up.history, self._warm_up.champion = engine.history, engine.champion

    def step(self, window: Window) -> WindowResult | None:
        if window.index >= self._first:
            return self._engine.step(window)
        if window.index >= self._first - WARM_UP_WINDOWS:
            self._warm_up.step(window)
        else:
            self._engine.history.advance(window)
        return None


@dataclass(slots=True)
class _Sample:
    """Collects `UnseenRows`, window by window. It keeps a `share` of the ordinary rows."""

    config: Config
    model: Model
    share: float
    baseline: OwnFields
    parts: list[Columns] = field(default_factory=list)
    by_window: dict[int, Columns] = field(default_factory=dict)  # of the present graph
    censuses: list[LabelCensus] = field(default_factory=list)
    counts: Counter[str] = field(default_factory=Counter)
    reasons: Counter[str] = field(default_factory=Counter)
    first_reasons: Counter[str] = field(default_factory=Counter)
    rng: np.random.Generator = field(default_factory=lambda: np.random.default_rng(0))

    def add(
        self, closed: WindowResult, results: dict[str, WindowResult | None], truth: GroundTruth
    ) -> None:
        self._revise(closed.revisions)
        if not len(rows := closed.decided):
            return
        # A confirmed account's payments alert whatever their scores are.
        by_score = closed.alerts.filter(pc.field("score") >= pc.field("threshold"))
        for reasons in by_score["reasons"].to_pylist():
            if codes := [r["code"] for r in reasons or () if not r["code"].endswith(".confirmed")]:
                self.reasons.update({"", *codes})
                self.first_reasons[codes[0]] += 1
        subjects, scores = Subjects.with_payers(rows), columns.array(rows, "score")
        labels, withheld = truth.targets_and_withheld(subjects)
        held = truth.held_for(subjects).labels
        alerts = reaches_threshold(scores, self.model.detector.threshold)
        self.censuses.append(LabelCensus.of(labels, withheld, alerts))
        kinds = {"fraud": labels == 1, "licit": (labels == 0) & (held == 0), "withheld": withheld}
        self.counts.update({name: int(each.sum()) for name, each in kinds.items()})
        self.counts["unlabelled"] += len(rows) - sum(int(each.sum()) for each in kinds.values())

        ends = [hash_ids(pc.coalesce(rows[end], rows["id"])) for end in ("src", "dst")]
        # False alerts are too few to sample.
        is_certain = labels == 1
        for decided in (each.decided for each in results.values() if each):
            is_certain |= columns.array(decided, "score") >= columns.array(decided, "threshold")
        part: Columns = {
            "key": subjects.keys,
            "window": subjects.window,
            "origin": origins_of(ends[0], ends[1], closed.window.index),
            "amount": magnitudes(columns.array(rows, "amount")),
            "weight": np.where(is_certain, 1, 1 / self.share),
            "raised_later": np.zeros(len(rows), bool),
            "label": labels,
            "withheld": withheld,
        }
        for name, result in results.items():
            own = columns.array(result.decided, "score") if result else np.full(len(rows), np.nan)
            part[f"score.{name}"] = own
        if self.model.reviser:
            part["score.revised"] = scores
        kept = is_certain | (self.rng.random(len(rows)) < self.share)
        part = {name: each[kept] for name, each in part.items()}
        if self.config.task == "edge":
            edges = closed.window.edges.filter(kept)
            part["own_fields"] = self.baseline.features_of(edges)
            for n, name in enumerate(self.config.edge_features.categories):
                texts = pc.list_element(edges["categories"], n).fill_null(pa.scalar(""))
                part[f"category.{name}"] = np.asarray(texts, object)
        self.by_window[closed.window.index] = part

    def end_graph(self) -> None:
        self.parts += self.by_window.values()
        self.by_window = {}

    def finished(self) -> UnseenRows | None:
        if not self.parts:
            return None
        every = {name: np.concatenate([p[name] for p in self.parts]) for name in self.parts[0]}
        if presumed := presumes_licit(self.censuses, self.config, self.model.label_figures):
            every["label"][(every["label"] == UNLABELLED) & ~every["withheld"]] = 0
            self.counts["presumed"] = self.counts.pop("unlabelled")
        named = [name for name in every if name.startswith("score.")]
        scores = {name.removeprefix("score."): every.pop(name) for name in named}
        if (
            own := self.baseline.scores(every.pop("own_fields", None), presumed=presumed)
        ) is not None:
            scores["own_fields"] = own
        tallies = self.counts, self.reasons, self.first_reasons
        return UnseenRows(every, scores, *tallies, presumed, self.config.labels.mature_after)

    def _revise(self, revisions: pa.Table) -> None:
        for window, rows in split_by_window(revisions):
            if part := self.by_window.get(window):
                keys = pa.array(hash_ids(rows["id"]))
                place = pc.index_in(pa.array(part["key"]), keys).fill_null(-1).to_numpy()
                latest = columns.array(rows, "score")[place]
                part["score.revised"] = np.where(place >= 0, latest, part["score.revised"])
                part["raised_later"] |= (place >= 0) & columns.array(rows, "alert")[place]
