"""The challenger's trial: the gate again, on scores that it and the champion gave side by side."""

import logging
from dataclasses import replace

import numpy as np

from ...models.core.errors import ModelError
from ...streams.errors import ConfigError
from ..labels.maturity import Maturity
from ..registry.registry import CHAMPION, REFUSED, ModelUnavailableError, Registry, Version
from ..scoring.model import Model
from .dataset import LabelCounts, TooFewLabels
from .gate import GateResult, decide
from .job import TRIAL, TRIAL_SINCE, Result, Retraining
from .monitoring.labelled_scores import LabelledScores
from .monitoring.quality import judge_latest

log = logging.getLogger(__name__)


def on_trial(registry: Registry) -> Version | None:
    """The challenger, if a job made it so. One that a person chose is theirs to judge."""
    challengers = (each for each in registry.versions() if each.challenger and not each.champion)
    return next((each for each in challengers if each.tags.get(TRIAL) == "pending"), None)


def end_trial(retraining: Retraining, challenger: Version, now: int) -> Result | None:
    """None while it is too soon. A trial holds up other jobs, so it cannot last for ever."""
    config, registry, version = retraining.config, retraining.registry, challenger.version
    longest = max(config.retrain.windows, 3 * config.retrain.shadow_windows)
    alias = registry.aliases().get(CHAMPION)
    try:
        if REFUSED in challenger.tags:
            raise ModelError(f"A worker refused it. {challenger.tags[REFUSED]}")
        verdict = _compare(retraining, registry.load(version), registry.serving(), longest)
    except (TooFewLabels, ModelUnavailableError, ConfigError, ModelError) as error:
        deadline = int(challenger.tags[TRIAL_SINCE]) + Maturity.of(config).windows + longest
        if isinstance(error, ModelUnavailableError):
            log.warning("The shadow trial of version %s waits. %s", version, error)
        if isinstance(error, TooFewLabels | ModelUnavailableError) and now < deadline:
            return None
        registry.tag(version, {TRIAL: "failed"})
        registry.challenge(None)
        return Result("failed", f"Version {version} could not be judged. {error}", version)

    result = Result("refused", f"In shadow: {verdict}", version)
    if verdict.passed:
        result = retraining.promote(version, alias, result.detail)
    else:
        registry.challenge(None)
    registry.tag(version, verdict.tags(TRIAL))
    return result


def _compare(
    retraining: Retraining, model: Model, champion: Model | None, longest: int
) -> GateResult:
    config, rival = retraining.config, champion.version if champion else ""
    judged, tally = judge_latest(retraining.archive, config, longest), LabelCounts()
    ours, theirs = (
        {window: LabelledScores.pool(shards) for window, shards in judged[who].items()}
        for who in ((model.version, True), (rival, False))
    )
    # Shards take a model up at different windows, and only equal rows can be compared.
    shared = [w for w in ours if w in theirs and np.array_equal(ours[w].labels, theirs[w].labels)]
    for window in shared:
        tally.add(window, ours[window].labels)
    windows = range(min(shared, default=0), max(shared, default=-1) + 1)
    least = replace(config.gate, windows=max(config.retrain.shadow_windows, 1))
    tally.latest(windows, least, "in shadow")
    candidate, other = (LabelledScores.pool([each[w] for w in shared]) for each in (ours, theirs))
    return decide(
        candidate, model.detector.operating_point.validation, (rival, other), windows, config.gate
    )
