"""The shadow test: the gate again, on scores that the challenger and the champion gave live."""

import logging

import numpy as np

from ...models.core.errors import ModelError
from ...streams.errors import ConfigError, ModelUnavailableError
from ..config.config import Config
from ..labels.maturity import Maturity
from ..registry.registry import CHAMPION, REFUSED, Registry, Version
from .dataset import LabelRequirement, LabelsByWindow, TooFewLabels
from .gate import ChampionScores, GateResult, ScoredBy, decide, with_blocking
from .gate_blocking import lost_blocking
from .job import SHADOW_SINCE_TAG, SHADOW_TAG, JobResult, JobRunner
from .monitoring.label_settings import as_labels_show
from .monitoring.labelled_scores import LabelledScores
from .monitoring.quality import read_mature_scores

log = logging.getLogger(__name__)


def challenger_under_test(registry: Registry) -> Version | None:
    """The challenger, if a job made it so. One that a person chose is left to that person."""
    challengers = (each for each in registry.versions() if each.challenger and not each.champion)
    return next((each for each in challengers if each.tags.get(SHADOW_TAG) == "pending"), None)


def conclude_shadow_test(runner: JobRunner, challenger: Version, now: int) -> JobResult | None:
    """Promote or dismiss the challenger, or return None if the test has to go on.

    It goes on while labels are too few or a model cannot be fetched. It holds up other jobs, so
    it fails at a deadline. `now` is the first window that has not closed.
    """
    config = as_labels_show(runner.archive, runner.config)
    registry, version = runner.registry, challenger.version
    max_windows = max(config.periods.job, 3 * config.periods.shadow)
    alias = registry.aliases().get(CHAMPION)
    try:
        if REFUSED in challenger.tags:
            raise ModelError(f"A worker refused it. {challenger.tags[REFUSED]}")
        gate = _run_gate(runner, config, version, max_windows)
    except (TooFewLabels, ModelUnavailableError, ConfigError, ModelError) as error:
        if isinstance(error, ModelUnavailableError):
            log.warning("The shadow test of version %s cannot be decided. %s", version, error)
        since = int(challenger.tags[SHADOW_SINCE_TAG])
        deadline = since + Maturity.of(config).windows + max_windows
        if isinstance(error, TooFewLabels | ModelUnavailableError) and now < deadline:
            return None
        registry.tag(version, {SHADOW_TAG: "failed"})
        registry.challenge(None)
        return JobResult("failed", f"Version {version} could not be judged. {error}", version)

    result = JobResult("refused", f"In shadow: {gate}", version)
    if gate.passed:
        result = runner.promote(version, alias, result.detail)
    else:
        registry.challenge(None)
    registry.tag(version, gate.tags(SHADOW_TAG))
    return result


def _run_gate(runner: JobRunner, config: Config, version: str, max_windows: int) -> GateResult:
    """Decide on the mature windows that both the challenger and the champion have scored."""
    challenger, champion = runner.registry.load(version), runner.registry.serving()
    champion_version = champion.version if champion else ""
    scores = read_mature_scores(runner.archive, config, max_windows)
    shadow, live = scores.get((version, True), {}), scores.get((champion_version, False), {})
    # Shards take a model up at different windows, and only the same rows can be compared.
    shared = [
        window
        for window, rows in shadow.items()
        if window in live and np.array_equal(rows.labels, live[window].labels)
    ]
    counts = LabelsByWindow()
    for window in shared:
        counts.add(window, shadow[window].labels)
    windows = range(min(shared, default=0), max(shared, default=-1) + 1)
    required = LabelRequirement.of(config, config.retrain.shadow_windows, config.periods.shadow)
    counts.latest(windows, required, "in shadow")  # raises if they are too few
    point = challenger.detector.operating_point
    ours = ScoredBy(point, LabelledScores.pool([shadow[window] for window in shared]))
    rows = LabelledScores.pool([live[window] for window in shared])
    theirs = champion and ScoredBy(champion.detector.operating_point, rows)
    baseline = ChampionScores(champion_version, rows)
    result = decide(ours.rows, point.validation, baseline, windows, config)
    result = result.refused_for(lost_blocking(challenger, champion, config))
    return with_blocking(result, "close", ours, theirs, config)
