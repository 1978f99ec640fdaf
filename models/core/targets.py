"""What a team wants of its two thresholds, in its own terms."""

import math
from dataclasses import dataclass
from typing import Literal, Self, cast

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
