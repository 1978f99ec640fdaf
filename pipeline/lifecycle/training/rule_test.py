"""Replays a stream's past under today's rules, and counts what each would have stopped."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from ....models.core import UNLABELLED
from ....streams.records import columns
from ...config import Config
from ...engine import Engine, Model, Policy, ServedModel, reaches_threshold
from ...labels import GroundTruth, LabelCensus, Maturity, Subjects, presumes_licit
from ...state import magnitudes
from .sources import TrainingSource, ground_truth, with_delay_of

Mask = NDArray[np.bool_]


class _Rows(NamedTuple):
    """What is known of each of a window's payments. The labels are `targets`."""

    labels: NDArray[np.int8]
    withheld: Mask
    known_frauds: Mask
    amounts: NDArray[np.float64]


@dataclass(slots=True)
class Tally:
    """Some payments and their money, by what they count as.

    Attributes:
        frauds: The frauds in mature windows.
        licit: The licit payments in mature windows, presumed ones included.
        unlabelled: The payments in mature windows that have no label, and are not presumed licit.
        undecided: The payments that are too young to count, or whose dispute is open.
        young_frauds: Those of them that are known as frauds already.
        fraud_money: The money of `frauds` and `young_frauds`.
        precision: The share of `frauds` among those and `licit`, if there are any.
    """

    payments: int = 0
    frauds: int = 0
    licit: int = 0
    unlabelled: int = 0
    undecided: int = 0
    young_frauds: int = 0
    money: float = 0
    fraud_money: float = 0
    precision: float | None = None

    def add(self, chosen: Mask, rows: _Rows) -> None:
        labels, withheld = rows.labels[chosen], rows.withheld[chosen]
        known_frauds, amounts = rows.known_frauds[chosen], rows.amounts[chosen]
        self.payments += len(labels)
        self.frauds += int((labels == 1).sum())
        self.licit += int((labels == 0).sum())
        self.unlabelled += int(((labels == UNLABELLED) & ~withheld).sum())
        self.undecided += int(withheld.sum())
        self.young_frauds += int((known_frauds & withheld).sum())
        self.money += float(amounts.sum())
        self.fraud_money += float(amounts[known_frauds].sum())

    def conclude(self, *, presumed_licit: bool) -> None:
        if presumed_licit:
            self.licit, self.unlabelled = self.licit + self.unlabelled, 0
        if counted := self.frauds + self.licit:
            self.precision = self.frauds / counted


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
        presumed_licit: Whether the payments that nobody has labelled count as licit.
        mature_after: How old a payment must be to count, as it is set or as the labels show it.
    """

    model: str | None
    at: str | None
    rules: list[RuleResult]
    all: Tally = field(default_factory=Tally)
    unseen: Tally = field(default_factory=Tally)
    flagged_by_model: Tally = field(default_factory=Tally)
    flagged: Tally = field(default_factory=Tally)
    presumed_licit: bool = False
    mature_after: str | int = 0

    def tallies(self) -> list[Tally]:
        of_rules = (each for rule in self.rules for each in (rule.fired, rule.beyond_model))
        return [self.all, self.unseen, self.flagged_by_model, self.flagged, *of_rules]


def run_rule_test(
    sources: Sequence[TrainingSource],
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
    config, censuses = with_delay_of(sources[0], config), []
    for source in sources:
        truth = ground_truth(source, config, Maturity.of(config), now=source.reported_until)
        span = source.span
        engine = Engine(config, model and ServedModel(model), policy=policy)
        engine.history = source.history(
            config, engine.history.components if model else policy.state_names
        )
        for window in source.windows():
            if len(rows := engine.step(window).decided):
                censuses.append(_add(report, rows, truth))
                on_window(window.index - span.start + 1, len(span))
    report.mature_after = config.labels.mature_after
    report.presumed_licit = presumes_licit(censuses, config, model.label_figures if model else {})
    for tally in report.tallies():
        tally.conclude(presumed_licit=report.presumed_licit)
    return report


def _add(report: RuleTest, rows: pa.Table, truth: GroundTruth) -> LabelCensus:
    """Add a window's decided rows to the report, and return the census of their labels."""
    subjects, unseen = Subjects.with_payers(rows), ~columns.array(rows, "in_sample")
    known = _Rows(
        *truth.targets_and_withheld(subjects),
        known_frauds=truth.held_for(subjects).labels == 1,
        amounts=magnitudes(columns.array(rows, "amount")),
    )
    by_model = reaches_threshold(columns.array(rows, "score"), columns.array(rows, "threshold"))
    report.all.add(np.ones(len(rows), bool), known)
    report.unseen.add(unseen, known)
    report.flagged_by_model.add(unseen & by_model, known)
    report.flagged.add(unseen & columns.array(rows, "alert"), known)
    for rule in report.rules:
        names = rows["shadow_rules" if rule.shadow else "rules"].combine_chunks()
        own = pc.list_parent_indices(names).filter(
            pc.equal(pc.list_flatten(names), pa.scalar(rule.name))
        )
        fired = np.zeros(len(rows), bool)
        fired[own.to_numpy()] = True
        rule.fired.add(fired, known)
        overrules = by_model if rule.action == "allow" else ~by_model
        rule.beyond_model.add(fired & unseen & overrules, known)
    return LabelCensus.of(known.labels, known.withheld, by_model)
