"""The settings of the models, their training and their thresholds. It does not import torch."""

import math
from dataclasses import dataclass, fields
from typing import TYPE_CHECKING, ClassVar, Literal, Self, cast

Kind = Literal["f1", "budget", "loss", "never", "per_day", "precision", "score"]

_PLAIN = ("f1", "budget", "loss", "never")
_GREATEST = {"per_day": math.inf, "precision": 1, "score": 1}


@dataclass(frozen=True, slots=True)
class Target:
    """The aim of one threshold. The last three kinds have a `value`.

    | Text | The threshold is the score |
    |---|---|
    | `f1` | with the best F1 |
    | `budget` | that flags the share `alert_budget` of all rows |
    | `loss` | with the least loss, given the costs |
    | `never` | that no row reaches |
    | `per_day=200` | that flags 200 rows a day |
    | `precision=0.9` | that flags most rows, of which 90% are illicit |
    | `score=0.4` | 0.4 |
    """

    kind: Kind
    value: float = 0

    @classmethod
    def parse(cls, text: str) -> Self:
        """Read a target, or raise ValueError."""
        kind, has_value, number = (part.strip() for part in text.lower().partition("="))
        kind = kind.replace("-", "_")
        if kind in _PLAIN and not has_value:
            return cls(cast(Kind, kind))
        try:
            value = float(number[:-1]) / 100 if number.endswith("%") else float(number)
        except ValueError:
            value = math.nan
        if kind in _GREATEST and math.isfinite(value) and 0 < value <= _GREATEST[kind]:
            return cls(cast(Kind, kind), value)
        raise ValueError(
            f'{text!r} is no target. The choices are: "f1", "budget", "loss", "never", '
            '"per_day=200", and "precision=0.9" or "score=0.4", above 0 and up to 1'
        )


@dataclass(frozen=True, slots=True)
class Targets:
    """The `Target`s for review and for blocking, as text, and the figures that they refer to.

    Attributes:
        alert_budget: The share of rows that analysts can look at.
        review_cost: What one review costs, in the currency of the amounts.
        decline_cost: What it costs to block a licit payment.
        fraud_cost: What a missed fraud costs besides its amount.
    """

    review: str = "f1"
    block: str = "never"
    alert_budget: float = 0.01
    review_cost: float = 0
    decline_cost: float = 0
    fraud_cost: float = 0

    def __post_init__(self) -> None:
        review, block = Target.parse(self.review), Target.parse(self.block)
        if not 0 < self.alert_budget <= 1:
            raise ValueError("alert_budget must be a share, above 0 and up to 1")
        for name in ("review_cost", "decline_cost", "fraud_cost"):
            if not 0 <= getattr(self, name) < math.inf:
                raise ValueError(f"{name} must be 0 or more")
        if review.kind == "loss" and not self.review_cost:
            raise ValueError('reviewing for the least "loss" needs a review_cost')
        if block.kind == "loss" and not self.decline_cost:
            raise ValueError('blocking for the least "loss" needs a decline_cost')


Task = Literal["edge", "node"]

# Each value of `train.scorer`, and its class in `models/scorers/`. The classes are given as text,
# so that the config and the command line can list the choices without importing torch.
SCORERS = {
    "deft": "deft.DeftScorer",
    "trees": "trees.TreeScorer",
    "deft+trees": "trees.BlendScorer",
}
if TYPE_CHECKING:
    ScorerName = str
else:
    ScorerName = Literal[tuple(SCORERS)]


@dataclass(frozen=True, slots=True)
class DeftSettings:
    """The sizes and the variant of a DEFT network. The defaults are the paper's DEFT-T.

    `hidden` must be a multiple of both `attention_heads` and `filter_heads`. Each field is
    described below, and is also a key under `[model]` in deftstream.toml.

    Example:
        >>> settings = DeftSettings(hidden=32, aggregator="gat", order=8)  # DEFT-GAT, 7 hops
        >>> ablation = DeftSettings(spectral="off")  # no wavelets
    """

    hidden: int = 64
    """The width of the node embeddings."""
    layers: int = 1
    """DEFT layers, each with all four modules."""
    aggregator: Literal["transformer", "gat", "mlp"] = "transformer"
    """The aggregation module: "transformer", "gat" or "mlp"."""
    attention_heads: int = 4
    """Heads of the aggregator's attention."""
    filter_heads: int = 4
    """Wavelet filters, each with its own share of the channels."""
    order: int = 4
    """Chebyshev polynomials in a filter, which reaches one hop fewer than that."""
    scales: tuple[float, ...] = (0.5, 1.0)
    """Wavelet scales. Those up to 1 are exact; greater ones are projected."""
    evolution: Literal["input", "input-free"] = "input"
    """Whether the weights evolve with each window's "input", or "input-free"."""
    spectral: Literal["evolving", "static", "off"] = "evolving"
    """The spectral module: "evolving", or the ablations "static" and "off"."""
    spatial: bool = True
    """False ablates the spatial module."""
    hrm: bool = True
    """False ablates the homogeneous representation module."""
    dropout: float = 0.1
    """The share of activations dropped in training."""
    feature_dropout: float = 0.15
    """The share of node features that training hides. It is no part of a lone DeftLayer."""
    context: bool = True
    """False ablates the messages from each account's remembered edges."""
    pair_wavelet: bool = True
    """False ablates the wavelet between an edge's two ends."""
    sparsity: float = 0.1
    """How strongly training silences the features that tell little. 0 turns that off."""

    def __post_init__(self) -> None:
        _require_positive(self, "hidden", "layers", "attention_heads", "filter_heads", "order")
        for name in ("attention_heads", "filter_heads"):
            if self.hidden % getattr(self, name):
                raise ValueError(f"hidden ({self.hidden}) must be a multiple of {name}")
        if not self.scales or not all(0 < scale < float("inf") for scale in self.scales):
            raise ValueError("scales must be one or more positive numbers")
        if self.spectral == "off" and not self.spatial:
            raise ValueError("spectral and spatial cannot both be off")
        if not (0 <= self.dropout < 1 and 0 <= self.feature_dropout < 1):
            raise ValueError("dropout and feature_dropout must be at least 0 and less than 1")
        if not 0 <= self.sparsity < float("inf"):
            raise ValueError("sparsity must be 0 or more")


@dataclass(frozen=True, slots=True)
class FitSettings:
    """How a scorer is fitted."""

    scorer: ScorerName = "deft+trees"
    """The kind of model: "deft", gradient-boosted "trees", or their mean, "deft+trees"."""
    threshold: str = "f1"
    """Review from the best "f1", the "budget", "per_day=200", "precision=0.3" or least "loss"."""
    block: str = "never"
    """Block from no score, "never", or by any of the same targets, such as "precision=0.95"."""
    alert_budget: float = 0.01
    """The share of scores that analysts can look at."""
    review_cost: float = 0
    """What one review costs, in the currency of the amounts."""
    decline_cost: float = 0
    """What it costs to block a licit payment."""
    fraud_cost: float = 0
    """What a missed fraud costs besides its amount, such as a chargeback's fee."""
    seed: int = 0
    """On the CPU, the same seed, data and machine give the same weights."""
    epochs: int = 30
    """The most passes over the training windows."""
    patience: int = 6
    """Training stops after this many epochs with no better validation result."""
    refit: bool = True
    """Whether a model is fitted again with the validation windows, once those have judged it."""
    learning_rate: float = 0.002
    """AdamW's step size. It is up to doubled for windows with many labels."""

    def __post_init__(self) -> None:
        _require_positive(self, "epochs", "patience", "learning_rate")
        _ = self.targets
        if not 0 <= self.seed < 2**32:
            raise ValueError("seed must be between 0 and 2³² − 1")

    @property
    def targets(self) -> Targets:
        return Targets(
            review=self.threshold,
            block=self.block,
            alert_budget=self.alert_budget,
            review_cost=self.review_cost,
            decline_cost=self.decline_cost,
            fraud_cost=self.fraud_cost,
        )


@dataclass(frozen=True, slots=True)
class TreeSettings:
    """How XGBoost grows its trees."""

    FEATURES_OF_A_TREE: ClassVar[float] = 1.0  # the share of features that it sees
    FEATURES_OF_A_SPLIT: ClassVar[float] = 0.3  # the share of those that a split chooses from
    MAX_LICIT: ClassVar[int] = 1_000_000_000  # of more licit rows, trees are grown on a sample

    rounds: int = 2_000
    """The most trees."""
    patience: int = 100
    """Boosting stops after this many trees with no better validation result."""
    depth: int = 6
    """The greatest depth of a tree."""
    learning_rate: float = 0.05
    """Each tree's share in the sum."""
    least_weight: float = 1.0
    """The least sum of second derivatives in a leaf."""

    def __post_init__(self) -> None:
        _require_positive(self, *(field.name for field in fields(TreeSettings)))
        if self.learning_rate > 1:
            raise ValueError("learning_rate must be at most 1")


def _require_positive(settings: object, *names: str) -> None:
    for name in names:
        if not 0 < getattr(settings, name) < float("inf"):
            raise ValueError(f"{name} must be positive")
