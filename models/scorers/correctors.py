"""What a second stage corrects first scores by: a DEFT network, shallow trees, or their mean."""

import json
from collections.abc import Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import safetensors.torch
import torch
from numpy.typing import NDArray
from torch.nn.functional import binary_cross_entropy_with_logits

from ..core import DeftSettings, State
from ..deft import LAYER, Corrector, Surroundings
from ..kernels import Forest, KernelScaler
from .second_stage import Column

_FEWEST_STEPS, _MOST_STEPS, _FRAUDS_A_STEP = 200, 1_200, 10
_LEARNING_RATE, _WEIGHT_DECAY = 0.003, 0.2
_TREES = 100
_OF_TREES = {"objective": "binary:logistic", "eta": 0.1, "max_depth": 4, "min_child_weight": 3}
_OF_TREES |= {"colsample_bynode": 0.3, "max_bin": 64}


@dataclass(frozen=True, slots=True)
class Lesson:
    """One look at the suspect graph to train on, with a sample of its payments.

    Attributes:
        first: [P]. Their calibrated first logits.
        y: [P]. Their labels.
        weights: [P]. How much each counts, which undoes the sampling.
    """

    around: Surroundings
    first: NDArray[np.float32]
    y: NDArray[np.float32]
    weights: NDArray[np.float32]


@dataclass(frozen=True)
class DeftCorrector:
    """A trained `Corrector`. It runs on the CPU, since the suspect graph is small and bounded."""

    network: Corrector

    @classmethod
    def fit(cls, lessons: Sequence[Lesson], seed: int, layer: DeftSettings | None = LAYER) -> Self:
        """Train on looks that are in the order of time.

        The number of steps follows from the frauds alone, so validation stays unseen, to judge by.
        """
        torch.manual_seed(seed)
        sample = lessons[0].around
        network = Corrector(sample.x.shape[1], sample.features.shape[1], layer)
        for lesson in lessons:
            network.observe(lesson.around)
        frauds = sum(float(each.weights @ each.y) for each in lessons)
        steps = int(np.clip(frauds / _FRAUDS_A_STEP, _FEWEST_STEPS, _MOST_STEPS))
        weights = list(network.parameters())
        optimiser = torch.optim.AdamW(weights, weight_decay=_WEIGHT_DECAY, fused=True)
        schedule = torch.optim.lr_scheduler.OneCycleLR(
            optimiser, _LEARNING_RATE, total_steps=steps, pct_start=0.1
        )
        # Each look starts from the state that the look before it left when it last had its turn.
        states: list[State] = [{} for _ in range(len(lessons) + 1)]
        for n in np.random.default_rng(seed).integers(len(lessons), size=steps).tolist():
            lesson = lessons[n]
            first, y, counts = map(torch.as_tensor, (lesson.first, lesson.y, lesson.weights))
            corrections, state = network(lesson.around, states[n])
            states[n + 1] = {name: each.detach() for name, each in state.items()}
            loss = binary_cross_entropy_with_logits(first + corrections, y, counts, reduction="sum")
            optimiser.zero_grad()
            (loss * len(lessons) / (5 * frauds)).backward()
            torch.nn.utils.clip_grad_norm_(weights, 1.0, foreach=True)
            optimiser.step()
            schedule.step()
        return cls(network.eval())

    @torch.no_grad()
    def corrections(self, around: Surroundings, state: State) -> tuple[Column, State]:
        corrections, state = self._quick(around, state)
        return corrections.double().numpy(), state

    @cached_property
    def _quick(self) -> Corrector:
        network = deepcopy(self.network)
        network.payment_scaler = KernelScaler(network.payment_scaler)
        return network


class SummedScoresCorrector:
    """Shallow trees over the sums of neighbours' scores. Alone, they are the baseline.

    Args:
        saved: A booster's JSON.
    """

    def __init__(self, saved: bytes) -> None:
        self.saved = saved
        self._forest = replace(Forest.of(json.loads(saved)["learner"]), base=np.float32(0))

    @classmethod
    def fit(cls, lessons: Sequence[Lesson], seed: int) -> Self:
        import xgboost

        parts = ((each.around.features, each.y, each.weights, each.first) for each in lessons)
        rows, y, weights, first = map(np.concatenate, zip(*parts, strict=True))
        matrix = xgboost.DMatrix(rows, y, weight=weights, base_margin=first)
        booster = xgboost.train(_OF_TREES | {"seed": seed}, matrix, _TREES)
        return cls(bytes(booster.save_raw("json")))

    def corrections(self, around: Surroundings, state: State) -> tuple[Column, State]:
        return self._forest.logits(around.features).astype(np.float64), state


@dataclass(frozen=True, slots=True)
class BlendedCorrector:
    """The mean of the network's corrections and the trees', which is better than either."""

    deft: DeftCorrector
    trees: SummedScoresCorrector

    @classmethod
    def fit(cls, lessons: Sequence[Lesson], seed: int) -> Self:
        return cls(DeftCorrector.fit(lessons, seed), SummedScoresCorrector.fit(lessons, seed))

    def corrections(self, around: Surroundings, state: State) -> tuple[Column, State]:
        corrections, state = self.deft.corrections(around, state)
        return (corrections + self.trees.corrections(around, state)[0]) / 2, state

    def files(self) -> dict[str, bytes]:
        """What `load` takes."""
        return {
            "safetensors": safetensors.torch.save(self.deft.network.state_dict()),
            "trees.json": self.trees.saved,
        }

    @classmethod
    def load(cls, files: Mapping[str, bytes]) -> Self:
        weights = safetensors.torch.load(files["safetensors"])
        accounts, payments = (weights[f"{each}_scaler.mean"] for each in ("account", "payment"))
        network = Corrector(len(accounts), len(payments))
        network.load_state_dict(weights)
        return cls(DeftCorrector(network.eval()), SummedScoresCorrector(files["trees.json"]))
