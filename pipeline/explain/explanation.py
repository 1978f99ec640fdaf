"""Names the evidence that raised a score, by taking each piece away and scoring again."""

from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, fields
from typing import TypeVar

import numpy as np

from ..features.glossary import Glossary, RowFeature, category_texts
from ..state.component import Transaction
from .counterfactual import Counterfactual
from .lookup import Record
from .reconstruction import ScoreReconstructor

_T = TypeVar("_T")

_NAMED = 5  # of each kind
_SEARCHED_EDGES = 4_000
_LEAST_FALL = 1e-3  # in logits; less is within rounding


@dataclass(frozen=True, slots=True)
class Feature:
    """`values` are those of the model's own features that make it up."""

    code: str
    text: str
    what: str
    value: str
    typical: str
    values: dict[str, float]
    score_without: float


@dataclass(frozen=True, slots=True)
class Neighbour:
    """`label` is what was known when the score was given."""

    id: str
    src: str
    dst: str
    time: str | int
    amount: float | None
    window: int
    label: int | None
    score_without: float


@dataclass(frozen=True, slots=True)
class Explanation:
    """`score_without` is what is left with all the `features` and `transactions` taken away."""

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


@dataclass(frozen=True, slots=True)
class Attribution:
    """Each piece with the logit that is left without it, the lowest first."""

    features: dict[RowFeature, float]
    transactions: dict[Transaction, float]


def unusual_features(case: Counterfactual, glossary: Glossary) -> list[RowFeature]:
    subjects = np.array([case.subject])
    [unusual] = glossary.unusual(case.context, subjects, case.row[None], case.detector.typical)
    return [glossary.features[n] for n in np.flatnonzero(unusual)]


def weigh(
    case: Counterfactual, features: Sequence[RowFeature], suspects: Sequence[Transaction]
) -> Attribution:
    """In a large window they are ranked on the nearest edges, and the best weighed on all."""
    near, logit = case.narrowed(_SEARCHED_EDGES), case.logit()

    def strongest(
        pieces: Sequence[_T], without: Callable[[Counterfactual, _T], float]
    ) -> dict[_T, float]:
        left = {each: without(near, each) for each in pieces}
        best = sorted(left, key=left.__getitem__)[:_NAMED]
        if near is not case:
            left = {each: without(case, each) for each in best}
        best.sort(key=left.__getitem__)
        return {each: left[each] for each in best if left[each] < logit - _LEAST_FALL}

    return Attribution(
        strongest(features, lambda it, each: it.logit(features=[each])),
        strongest(suspects, lambda it, each: it.logit(transactions=[each])),
    )


def explain(recall: ScoreReconstructor, record: Record) -> Explanation:
    case = recall.case(record)
    glossary, row = Glossary(case.feature_set), case.row.tolist()
    evidence = weigh(case, unusual_features(case, glossary), recall.suspects(record, case))
    typical = dict(
        zip(glossary.features, glossary.format_typical(case.detector.typical), strict=True)
    )
    [categories] = category_texts(case.context, np.array([case.subject]))

    def time(ticks: int) -> str | int:
        return case.feature_set.config.axis.format_one(ticks)

    def feature(factor: RowFeature, logit: float) -> Feature:
        value, usual = factor.format(row, categories), typical[factor]
        values = {name: row[n] for name, n in factor.columns.items()}
        words = factor.sentence(value, usual), factor.description, value, usual
        return Feature(factor.code, *words, values, case.probability(logit))

    def neighbour(it: Transaction, logit: float) -> Neighbour:
        about: Record = asdict(it) | {"time": time(it.time)}
        return Neighbour(**about, score_without=case.probability(logit))

    about = {each.name: record[each.name] for each in fields(Explanation) if each.name in record}
    about["time"] = time(record["time"])
    return Explanation(
        **about,
        features=[feature(*each) for each in evidence.features.items()],
        transactions=[neighbour(*each) for each in evidence.transactions.items()],
        score_without=case.probability(case.logit([*evidence.features], [*evidence.transactions])),
    )
