"""Replays a stream's past under today's rules, and counts what each would have stopped."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from ...streams.records import columns
from ..config.config import Config
from ..labels.subjects import Subjects
from ..scoring.active_models import ServedModel
from ..scoring.engine import Engine
from ..scoring.model import Model
from ..scoring.policy import Policy, reaches_threshold
from ..state.window_graph import magnitudes
from .sources import TrainingSource, ground_truth

Mask = NDArray[np.bool_]


@dataclass(slots=True)
class Tally:
    """Some payments, those of them that are labelled illicit or licit, and their amounts."""

    payments: int = 0
    frauds: int = 0
    licit: int = 0
    money: float = 0
    fraud_money: float = 0

    def add(self, rows: Mask, labels: NDArray[np.int8], amounts: NDArray[np.float64]) -> None:
        labels, amounts = labels[rows], amounts[rows]
        self.payments += len(labels)
        self.frauds += int((labels == 1).sum())
        self.licit += int((labels == 0).sum())
        self.money += float(amounts.sum())
        self.fraud_money += float(amounts[labels == 1].sum())


@dataclass(slots=True)
class RuleResult:
    """What one rule would have done by itself.

    Attributes:
        fired: The payments for which its condition holds.
        beyond_model: Among the unseen ones of those, where it overrules the model: those that the
            model would let through or, for a rule that allows, those that it would flag.
    """

    name: str
    action: str
    shadow: bool
    fired: Tally = field(default_factory=Tally)
    beyond_model: Tally = field(default_factory=Tally)


@dataclass(slots=True)
class RuleTest:
    """The report of `rules test`.

    Attributes:
        model: The champion's version, if there is one.
        at: The moment whose scores were used, if any were.
        all: Every payment.
        unseen: The payments that the model was not fitted on. Only on those can it be judged.
        flagged_by_model: The unseen payments that the model's threshold alone would flag.
        flagged: The unseen payments that the model and the rules in force would flag together.
    """

    model: str | None
    at: str | None
    rules: list[RuleResult]
    all: Tally = field(default_factory=Tally)
    unseen: Tally = field(default_factory=Tally)
    flagged_by_model: Tally = field(default_factory=Tally)
    flagged: Tally = field(default_factory=Tally)


def run_rule_test(
    sources: Iterable[TrainingSource],
    config: Config,
    policy: Policy,
    champion: Model | None,
    on_window: Callable[[int, int], None] = lambda *_: None,
) -> RuleTest:
    """Test the rules on each graph's past, beside the arrival model or else the window's."""
    arrival = champion and champion.at_arrival()
    model = arrival or champion
    report = RuleTest(
        model=champion and champion.version,
        at=champion and ("arrival" if arrival else "close"),
        rules=[RuleResult(each.name, each.action, each.shadow) for each in policy.rules],
    )
    for source in sources:
        truth, span = ground_truth(source, config), source.span
        engine = Engine(config, model and ServedModel(model), policy=policy)
        engine.history = source.history(
            config, engine.history.components if model else policy.state_names
        )
        for window in source.windows():
            if len(rows := engine.step(window).decided):
                _add(report, rows, truth.held_for(Subjects.of(rows)).labels)
                on_window(window.index - span.start + 1, len(span))
    return report


def _add(report: RuleTest, rows: pa.Table, labels: NDArray[np.int8]) -> None:
    amounts, unseen = magnitudes(columns.array(rows, "amount")), ~columns.array(rows, "in_sample")
    by_model = reaches_threshold(columns.array(rows, "score"), columns.array(rows, "threshold"))
    report.all.add(np.ones(len(rows), bool), labels, amounts)
    report.unseen.add(unseen, labels, amounts)
    report.flagged_by_model.add(unseen & by_model, labels, amounts)
    report.flagged.add(columns.array(rows, "alert"), labels, amounts)
    for rule in report.rules:
        names = rows["shadow_rules" if rule.shadow else "rules"].combine_chunks()
        own = pc.list_parent_indices(names).filter(
            pc.equal(pc.list_flatten(names), pa.scalar(rule.name))
        )
        fired = np.zeros(len(rows), bool)
        fired[own.to_numpy()] = True
        rule.fired.add(fired, labels, amounts)
        overrules = by_model if rule.action == "allow" else ~by_model
        rule.beyond_model.add(fired & unseen & overrules, labels, amounts)
