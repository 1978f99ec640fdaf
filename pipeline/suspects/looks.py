"""One look at the suspect graph: a window's suspects are scored, and earlier ones scored again."""

from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit

from ...models.core import UNLABELLED, OperatingPoint, State, finite_logit
from ...models.scorers import SecondStage
from ..config import HistoryConfig, SuspectLimits
from ..state import Positions
from .graph import STRONG, SUSPECT, Evidence, SuspectGraph, has_confirmed_account
from .surroundings import Neighbourhoods

Scores = NDArray[np.float64]

# A revision is published if it moves the logit so far, and either score is not negligible.
_LEAST_CHANGE, _LEAST_SCORE = 0.25, 0.01


def _no_positions() -> Positions:
    return np.empty(0, np.int64)


@dataclass(frozen=True, slots=True)
class Reviser:
    """A model's second stage, with the thresholds of its scores.

    Attributes:
        threshold: From which a score alerts as its window closes.
        later_threshold: From which a revised score does.
    """

    stage: SecondStage
    threshold: float
    later_threshold: float

    @classmethod
    def of(cls, stage: SecondStage, at_close: OperatingPoint) -> Self:
        """A payment has many chances to cross the later threshold, so that is never the lower."""
        return cls(
            stage, at_close.threshold, max(stage.operating_point.threshold, at_close.threshold)
        )


@dataclass(frozen=True, slots=True)
class Look:
    """The suspect graph at the close of a window, or of one part of it, and what came of that.

    All positions are among the graph's records.

    Attributes:
        own: The window's new suspects, which are the graph's last.
        relabelled: The suspects whose labels, or whose accounts' labels, have changed.
        news: Which suspects are new and strong, or have a new label.
        due: The earlier suspects that are to be scored again.
        revised: Those whose scores have changed enough to be published, or that are `held`.
        previous: The scores that those had before.
        alerts: Which of those raise an alert.
        state: The second stage's part of the model's state afterwards.
    """

    graph: SuspectGraph
    index: Neighbourhoods | None
    own: Positions
    relabelled: Positions
    news: NDArray[np.bool_]
    due: Positions
    revised: Positions = field(default_factory=_no_positions)
    previous: Scores = field(default_factory=lambda: np.empty(0))
    alerts: NDArray[np.bool_] = field(default_factory=lambda: np.empty(0, bool))
    state: State = field(default_factory=dict)

    @property
    def scored(self) -> Positions:
        """The suspects that a second stage scores: the `due` ones, then the window's `own`."""
        return np.append(self.due, self.own)

    def first_logits(self, suspects: Positions) -> Scores:
        return finite_logit(self.graph.records["first"][suspects])

    def corrected(self, reviser: Reviser, state: State) -> "Look":
        """The look with a second stage's scores. `state` is the model's before the window."""
        stage, records, scored = reviser.stage, self.graph.records, self.scored
        if not len(scored):
            return replace(self, state=stage.part_of(state))
        assert self.index
        is_later = np.arange(len(scored)) < len(self.due)
        corrections, state = stage.correct(self.index.around(scored), is_later, state)
        corrected = expit(self.first_logits(scored) + corrections)
        scores = np.where(corrections == 0, records["first"][scored], corrected)
        later, at_close = np.split(scores, [len(self.due)])

        previous, may_alert = records["score"][self.due], records["may_alert"][self.due]
        alerts = may_alert & (later >= reviser.later_threshold)
        shown = alerts | is_worth_publishing(later, previous)
        graph = self.graph.changed(
            np.append(self.due[shown], self.own),
            score=np.append(later[shown], at_close),
            may_alert=np.append((may_alert & ~alerts)[shown], at_close < reviser.threshold),
        )
        revised, previous, alerts = self.due[shown], previous[shown], alerts[shown]
        return replace(
            self, graph=graph, revised=revised, previous=previous, alerts=alerts, state=state
        )

    def held(self) -> "Look":
        """The look with an alert on each earlier payment of a confirmed account that may alert."""
        graph, records = self.graph, self.graph.records
        is_due = has_confirmed_account(records) & records["may_alert"]
        if not len(due := np.flatnonzero(is_due & _may_be_revised(graph, graph.limits.over))):
            return self
        revised, at = np.unique(np.append(self.revised, due), return_index=True)
        return replace(
            self,
            graph=graph.changed(due, may_alert=False),
            revised=revised,
            previous=np.append(self.previous, records["score"][due])[at],
            alerts=np.isin(revised, np.append(self.revised[self.alerts], due)),
        )


def _may_be_revised(graph: SuspectGraph, over: int) -> NDArray[np.bool_]:
    age = graph.window - graph.records["window"]
    return (age > 0) & (age <= min(over, graph.limits.over)) & (graph.labels == UNLABELLED)


def try_out(stage: SecondStage) -> Scores:
    """A second stage's corrections of a made-up payment, so that no real one is its first."""
    records = np.zeros(1, SUSPECT)
    records["dst"], records["first"], records["label"] = 1, 0.5, UNLABELLED
    index = Neighbourhoods(SuspectGraph(SuspectLimits(1, 1, 1), records, 0), stage.over, 1)
    return stage.correct(index.around(np.arange(1)), np.zeros(1, bool), {})[0]


def is_worth_publishing(scores: Scores, previous: Scores, slack: float = 0) -> NDArray[np.bool_]:
    """Which revised scores differ enough from the last, by limits that are raised by `slack`."""
    change = np.abs(finite_logit(scores) - finite_logit(previous))
    is_far = change >= _LEAST_CHANGE * (1 + slack)
    return is_far & (np.maximum(scores, previous) >= _LEAST_SCORE * (1 + slack))


def look(
    graph: SuspectGraph, evidence: Evidence, config: HistoryConfig, over: int, *, revises: bool
) -> Look:
    """Move the graph on, and find the suspects to score. No score is corrected yet.

    An unlabelled suspect is due once in each period of its age, and whenever there is news at
    either of its accounts.

    Args:
        evidence: Its `payments` are the new suspects, with their `first` scores.
        over: The second stage's, or 0 if there is none.
        revises: Whether earlier suspects are to be looked at.
    """
    window, limits = evidence.window, graph.limits
    graph = graph.at(window).joined_by(evidence.payments)
    own = np.arange(len(graph) - len(evidence.payments), len(graph))
    graph, relabelled = graph.labelled(evidence, config.label_horizon)
    records, due = graph.records, _no_positions()
    age = window - records["window"]
    labelled_in = records["labelled_in"]
    news = (records["added_in"] > window - evidence.gap) & (graph.suspicion >= STRONG)
    news |= (window - evidence.gap < labelled_in) & (labelled_in <= window)
    news[relabelled] |= labelled_in[relabelled] <= window
    index = Neighbourhoods(graph, over, config.spec.length) if over else None
    if index and revises:
        is_due = age // limits.period != (age - evidence.gap) // limits.period
        is_due |= index.touched_by(news)[index.ends].any(axis=0)
        due = np.flatnonzero(is_due & _may_be_revised(graph, over))
    return Look(graph, index, own, relabelled, news, due)
