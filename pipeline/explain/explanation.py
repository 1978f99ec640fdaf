"""Names the evidence that raised a score, by taking each piece away and scoring again.

It also finds the laundering patterns that a scored payment completes.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict, dataclass, field, fields
from itertools import product
from typing import TypeVar

import numpy as np

from ..features import PATTERNS, Glossary, RowFeature, category_texts, pays_itself
from ..state import Transaction, hash_id
from ..state.memory import GraphMemory, MemoryView, likeliest_parent, records
from .lookup import Record
from .reconstruction import Counterfactual, ScoreReconstructor

# `find_patterns` finds the transactions of a payment's flow chain, cycle or other pattern.
# The graph memory holds only hashes. It says that a pattern exists, and the archive has its ids.

# See `ScoreReconstructor.activity`.
Activity = Callable[..., list[Transaction]]
# A step of a walk: the number of the account that it leads to, and its pair's first time.
_Step = tuple[int, int]

_LONGEST_CHAIN = 12  # each hop reads the archive


def find_patterns(
    counterfactual: Counterfactual, id: str, activity: Activity
) -> dict[str, list[Transaction]]:
    """One instance of each pattern that the edge `id` completes, with that edge, by time."""
    context, edge = counterfactual.context, counterfactual.subject
    if context.task != "edge" or GraphMemory not in counterfactual.feature_set.state:
        return {}
    view, payer = context.view(GraphMemory), context.window.edges["src"][edge].as_py()
    payment = next(each for each in activity(payer) if each.id == id)
    hops = min(int(view.at_close.measures.payments["hop"][edge]), _LONGEST_CHAIN)
    found = {"chain": _chain(payment, hops, activity, view.day)}

    end = counterfactual.feature_set.config.spec.start(context.window.index + 1)
    for name, shapes in PATTERNS.items():
        walks = ((shape, walk) for shape in shapes for walk in _walks(view, edge, shape, end))
        if first := next(walks, None):
            found[name] = [*_transactions(view, payer, *first, activity), payment]
    return {
        name: sorted(members, key=lambda each: each.time)
        for name, members in found.items()
        if len(members) > 1
    }


def _chain(payment: Transaction, hops: int, activity: Activity, day: int) -> list[Transaction]:
    """Match each payment to its parent again, among the receipts that its payer then had."""
    chain = [payment]
    for _ in range(hops - 1):
        own = activity(chain[0].src, chain[0].time)
        position = [each.id for each in own].index(chain[0].id)
        child = own[position]
        received = [each for each in own[:position] if each.dst == child.src]
        received = received[::-1][: records.RECEIPTS]
        [receipts] = np.zeros(1, [("length", "i8"), ("entries", records.RECEIPT, records.RECEIPTS)])
        receipts["length"] = len(received)
        for entry, each in zip(receipts["entries"], received, strict=False):
            entry["time"], entry["amount"] = each.time, _magnitude(each.moved)
        if (place := likeliest_parent(receipts, child.time, _magnitude(child.amount), day)) < 0:
            break  # retention has removed the parent
        chain.insert(0, received[place])
    return chain


def _magnitude(amount: float | None) -> np.float32:
    return np.float32(min(abs(amount or 0), records.LARGEST_AMOUNT))


def _walks(view: MemoryView, edge: int, shape: str, end: int) -> Iterator[list[_Step]]:
    """The walks of a shape from an edge's payer to its payee, as `count_walks` finds them."""
    graph, lists = view.payments.graph, view.at_close.memory.counterparties
    ends, since = (graph.src[edge], graph.dst[edge]), end - records.RECENT_DAYS * view.day

    def onward(start: int, sides: list[int]) -> list[list[_Step]]:
        walks: list[list[_Step]] = [[(start, 0)]]
        for side in sides:
            walks = [
                [*walk, (int(entry["account"]), int(entry["time"]))]
                for walk in walks
                for listed in [lists[2 * walk[-1][0] + side]]
                for entry in listed["entries"][: listed["length"]]
                if entry["time"] >= since and entry["account"] not in ends
            ]
        return walks

    middle = min(len(shape) - 1, 2)
    forward = [records.OUT if step == ">" else records.IN for step in shape[:middle]]
    backward = [records.IN if step == ">" else records.OUT for step in shape[middle:][::-1]]
    for near, far in product(onward(ends[0], forward), onward(ends[1], backward)):
        accounts = [account for account, _ in (*near, *far[-2::-1])]
        if near[-1][0] == far[-1][0] and len(set(accounts)) == len(accounts):
            times = [time for _, time in (*near[1:], *far[:0:-1])]
            yield list(zip(accounts[1:], times, strict=True))


def _transactions(
    view: MemoryView, payer: str, shape: str, walk: list[_Step], activity: Activity
) -> Iterator[Transaction]:
    """The first transaction of each of a walk's pairs, as far as the archive still has them."""
    account = payer
    for step, (number, time) in zip(shape, walk, strict=True):
        for each in activity(account):
            near, far = (each.src, each.dst) if step == ">" else (each.dst, each.src)
            if each.time == time and near == account and hash_id(far) == view.keys[number]:
                account = far
                yield each
                break
        else:
            return


_T = TypeVar("_T")

_NAMED = 5  # of each kind
_SEARCHED_EDGES = 1_000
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
    status: str | None
    original_amount: float | None
    original_currency: str | None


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
        first_score: The score before any suspicion around it was weighed. What that added to the
            logit is held fixed in every `score_without`.
        revised_in: If a revision raised its alert, the window at whose close it did.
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
    first_score: float
    revised_in: int | None = None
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
        without = counterfactual.probability(logit)
        return Neighbour(**asdict(member(edge)), label=edge.label, score_without=without)

    def member(edge: Transaction) -> Member:
        known: Record = {each.name: getattr(edge, each.name) for each in fields(Member)}
        known["time"] = time(edge.time)
        return Member(**known)

    patterns = find_patterns(counterfactual, record["id"], reconstructor.activity(record))
    known = {each.name: record[each.name] for each in fields(Explanation) if each.name in record}
    known["time"] = time(record["time"])
    return Explanation(
        **known,
        first_score=counterfactual.first_score or record["score"],
        features=[describe_feature(*each) for each in attribution.features.items()],
        transactions=[describe_edge(*each) for each in attribution.transactions.items()],
        score_without=counterfactual.probability(
            counterfactual.logit([*attribution.features], [*attribution.transactions])
        ),
        patterns=[Pattern(kind, list(map(member, edges))) for kind, edges in patterns.items()],
    )
