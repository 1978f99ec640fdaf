"""Names the evidence that raised a score, by taking each piece away and scoring again."""

from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, field, fields
from typing import TypeVar

import numpy as np

from ..features.glossary import Glossary, RowFeature, category_texts, pays_itself
from ..state.component import Transaction
from .counterfactual import Counterfactual
from .lookup import Record
from .patterns import find_patterns
from .reconstruction import ScoreReconstructor

_T = TypeVar("_T")

_NAMED = 5  # of each kind
_SEARCHED_EDGES = 4_000
_LEAST_FALL = 1e-3  # in logits; less is within rounding
_PATTERN_TITLES = {
    "chain": "a flow chain",
    "cycle": "a cycle",
    "scatter_gather": "a scatter-gather",
    "bipartite": "a bipartite pattern",
}


@dataclass(frozen=True, slots=True)
class Feature:
    """A feature that raised a score.

    Attributes:
        code: The feature's reason code, which alerts use too.
        text: A sentence that joins `what`, `value` and `typical`.
        what: The feature's description.
        value: Its value, in words.
        typical: Its value in a typical row, in words.
        values: The values of the model's input columns that carry it.
        score_without: The score with the feature at its typical value.
    """

    code: str
    text: str
    what: str
    value: str
    typical: str
    values: dict[str, float]
    score_without: float


@dataclass(frozen=True, slots=True)
class Member:
    """A transaction as an explanation shows it, such as one of a pattern."""

    id: str
    src: str
    dst: str
    time: str | int
    amount: float | None
    window: int


@dataclass(frozen=True, slots=True)
class Neighbour(Member):
    """A transaction of the same accounts that raised a score.

    Attributes:
        label: What was known of it when the score was given.
        score_without: The score if it had never happened.
    """

    label: int | None
    score_without: float


@dataclass(frozen=True, slots=True)
class Pattern:
    """A laundering pattern that a payment completes.

    Attributes:
        kind: "chain", "cycle", "scatter_gather" or "bipartite", as in the reason code.
        transactions: In the order of time, with the payment itself.
    """

    kind: str
    transactions: list[Member]

    @property
    def title(self) -> str:
        """What an analyst calls it, such as "a flow chain"."""
        return _PATTERN_TITLES[self.kind]


@dataclass(frozen=True, slots=True)
class Explanation:
    """A score record, with the evidence that raised it, the strongest first.

    Attributes:
        score_without: The score with all the `features` and `transactions` taken away at once.
        patterns: The patterns that the payment completes, even if they did not raise its score.
    """

    kind: str
    id: str
    src: str | None
    dst: str | None
    time: str | int
    amount: float | None
    window: int
    shard: int
    score: float
    alert: bool
    in_sample: bool
    model: str
    threshold: float
    features: list[Feature]
    transactions: list[Neighbour]
    score_without: float
    patterns: list[Pattern] = field(default_factory=list)


@dataclass(frozen=True, slots=True)
class Attribution:
    """The strongest evidence, each piece with the logit that is left without it, lowest first."""

    features: dict[RowFeature, float]
    transactions: dict[Transaction, float]


def unusual_features(counterfactual: Counterfactual, glossary: Glossary) -> list[RowFeature]:
    """The subject's features that differ from their typical values."""
    to_self = pays_itself(counterfactual.context, np.array([counterfactual.subject]))
    [unusual] = glossary.unusual(counterfactual.row[None], counterfactual.detector.typical, to_self)
    return [glossary.features[n] for n in np.flatnonzero(unusual)]


def weigh(
    counterfactual: Counterfactual,
    features: Sequence[RowFeature],
    candidates: Sequence[Transaction],
) -> Attribution:
    """Find the features and the transactions whose removal lowers the score most.

    In a large window the candidates are ranked on the nearest edges, and the best weighed on all.
    """
    near, logit = counterfactual.narrowed(_SEARCHED_EDGES), counterfactual.logit()

    def strongest(
        pieces: Sequence[_T], without: Callable[[Counterfactual, _T], float]
    ) -> dict[_T, float]:
        left = {each: without(near, each) for each in pieces}
        best = sorted(left, key=left.__getitem__)[:_NAMED]
        if near is not counterfactual:
            left = {each: without(counterfactual, each) for each in best}
        best.sort(key=left.__getitem__)
        return {each: left[each] for each in best if left[each] < logit - _LEAST_FALL}

    return Attribution(
        strongest(features, lambda scored, each: scored.logit(features=[each])),
        strongest(candidates, lambda scored, each: scored.logit(transactions=[each])),
    )


def explain(reconstructor: ScoreReconstructor, record: Record) -> Explanation:
    """Explain one archived score record."""
    counterfactual = reconstructor.counterfactual(record)
    glossary, row = Glossary(counterfactual.feature_set), counterfactual.row.tolist()
    attribution = weigh(
        counterfactual,
        unusual_features(counterfactual, glossary),
        reconstructor.candidates(record, counterfactual),
    )
    in_words = glossary.format_typical(counterfactual.detector.typical)
    typical = dict(zip(glossary.features, in_words, strict=True))
    [categories] = category_texts(counterfactual.context, np.array([counterfactual.subject]))

    def time(ticks: int) -> str | int:
        return counterfactual.feature_set.config.axis.format_one(ticks)

    def describe_feature(feature: RowFeature, logit: float) -> Feature:
        value, usual = feature.format(row, categories), typical[feature]
        values = {name: row[n] for name, n in feature.columns.items()}
        return Feature(
            code=feature.code,
            text=feature.sentence(value, usual),
            what=feature.description,
            value=value,
            typical=usual,
            values=values,
            score_without=counterfactual.probability(logit),
        )

    def describe_edge(edge: Transaction, logit: float) -> Neighbour:
        known: Record = asdict(edge) | {"time": time(edge.time)}
        return Neighbour(**known, score_without=counterfactual.probability(logit))

    def member(edge: Transaction) -> Member:
        return Member(edge.id, edge.src, edge.dst, time(edge.time), edge.amount, edge.window)

    patterns = find_patterns(counterfactual, record["id"], reconstructor.activity(record))
    known = {each.name: record[each.name] for each in fields(Explanation) if each.name in record}
    known["time"] = time(record["time"])
    return Explanation(
        **known,
        features=[describe_feature(*each) for each in attribution.features.items()],
        transactions=[describe_edge(*each) for each in attribution.transactions.items()],
        score_without=counterfactual.probability(
            counterfactual.logit([*attribution.features], [*attribution.transactions])
        ),
        patterns=[Pattern(kind, list(map(member, edges))) for kind, edges in patterns.items()],
    )
