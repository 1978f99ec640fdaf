"""Fits and tests each model of an evaluation of link prediction."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from ....models.core import (
    DiskDataset,
    LinkExample,
    State,
    average_precision,
    choose_device,
    fit,
    mean_reciprocal_rank,
)
from ....models.deft import DeftEncoder, LinkPredictor, filters_in, past_contact
from ....models.scorers import BASELINE_ENCODERS
from ....streams.errors import ConfigError
from ....streams.windowing import Source
from ...config import Config
from ..training import RecordedTrainingSource, cuts, fitted_windows, link_examples
from .plan import EvaluationPlan
from .results import Trial, Trials

MODELS = ("deft", "past-contact", "no-graph", "evolvegcn", "constant")

_MOST_NODES = 20_000  # all pairs' scores are held at once: 1.6 GB
_HALF_LIVES = (0.25, 0.5, 1, 2, 4, 8, 16, 32)


def run_trials(source: Source, config: Config, plan: EvaluationPlan, folder: Path) -> Trials:
    """Fit each of the plan's models with each seed, and measure it on the test windows.

    An example belongs to the part of the split that holds the window that it predicts.
    """
    split, fitted = fitted_windows(RecordedTrainingSource(source, config.spec), config, test=True)
    examples, windows = DiskDataset(LinkExample, folder), []
    for _, window, example in link_examples(source, config):
        if example.all_nodes > _MOST_NODES:
            raise ConfigError(
                f"{source.name} has {example.all_nodes:,} nodes. Link prediction scores all "
                f"pairs, and takes at most {_MOST_NODES:,}."
            )
        if example.links.size:
            examples.append(example)
            windows.append(window)
    first_validation, first_test = cuts(windows, fitted[split.train :])
    if not 0 < first_validation < first_test < len(windows):
        raise ConfigError(
            f"The split {split} leaves a part with no links to predict. Choose another."
        )

    links = sum(each.links.shape[1] for each in examples[first_test:])
    trials = Trials(
        str(split), windows[first_test:], {"links": links}, leading="map", paper_metric="map"
    )
    for name in plan.models:
        if name == "constant":
            sizes = (len(each.snapshot.x) for each in examples[first_test:])
            trials.by_model[name] = [
                _trial((np.full((n, n), -np.inf, np.float32) for n in sizes), examples[first_test:])
            ]
        elif name == "past-contact":
            trials.by_model[name] = [_past_contact(examples, first_validation, first_test)]
        else:
            trials.by_model[name] = [
                _network(name, seed, examples, first_validation, first_test, config, plan)
                for seed in plan.seeds
            ]
    return trials


def _network(
    name: str,
    seed: int,
    examples: DiskDataset[LinkExample],
    first_validation: int,
    first_test: int,
    config: Config,
    plan: EvaluationPlan,
) -> Trial:
    plan.on_start(name, seed)
    torch.manual_seed(seed)
    encoder = BASELINE_ENCODERS.get(name, DeftEncoder)
    network = LinkPredictor(examples[first_validation - 1], config.model, encoder).to(
        choose_device(config.runtime.device)
    )
    fit(
        network,
        examples[:first_validation],
        examples[first_validation:first_test],
        config.train,
        plan.on_epoch,
    )
    filters = []

    def scores() -> Iterator[NDArray[Any]]:
        state: State = {}
        for n, example in enumerate(examples):
            with torch.no_grad():
                out, state = (
                    network(example, state)
                    if n >= first_test
                    else network.embed(example.snapshot, state)
                )
            filters.append(filters_in(state))
            if n >= first_test:
                yield out.cpu().numpy()

    trial = _trial(scores(), examples[first_test:])
    return replace(trial, filters=np.array(filters) if filters[0] else None)


def _past_contact(
    examples: DiskDataset[LinkExample], first_validation: int, first_test: int
) -> Trial:
    """The baseline that ranks pairs by past contacts, at the half-life that validates best."""

    def validation(half_life: float) -> float:
        scores = past_contact(examples[:first_test], half_life, start=first_validation)
        return float(
            np.mean(
                [
                    average_precision(*each)
                    for each in zip(scores, examples[first_validation:first_test], strict=True)
                ]
            )
        )

    return _trial(
        past_contact(examples, max(_HALF_LIVES, key=validation), start=first_test),
        examples[first_test:],
    )


def _trial(scores: Iterable[NDArray[Any]], test: DiskDataset[LinkExample]) -> Trial:
    pairs = zip(scores, test, strict=True)
    precision, rank = np.array(
        [(average_precision(*each), mean_reciprocal_rank(*each)) for each in pairs]
    ).T
    return Trial(
        lambda w: {"map": float(w @ precision / w.sum()), "mrr": float(w @ rank / w.sum())},
        precision,
    )
