"""Writes a version's report as one HTML file, and keeps it in the version's MLflow run."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cache
from importlib.metadata import version as installed
from pathlib import Path
from typing import Any

import jinja2

from ....models.core import OperatingPoint, Thresholds
from ....streams.errors import SourceError
from ....streams.ingest.files import read_fraud_kinds
from ...archive import Alarm
from ...config import Config
from ...engine import Model
from ...features import Glossary, feature_set_for, formatting
from ...state import hash_ids
from ..registry import Registry, Version
from ..training import TrainingSource
from . import plots
from .figures import Measurement
from .replay import replay_unseen

_FOLDER = "reports"  # among a run's artifacts
_OTHER_THRESHOLDS = (0.02, 0.05, 0.1, 0.2, 0.35, 0.5, 0.75, 0.9)
_DRIVERS = 15
# The reasons that a second stage gives, which are no features of the first.
_OF_SECOND_STAGE = {
    "src.suspects": "Suspect payments of the payer",
    "dst.suspects": "Suspect payments of the payee",
    "revised": "What became known after its window's close",
}


@dataclass(frozen=True, slots=True)
class ValidationReport:
    """A report.

    Attributes:
        unseen_frauds: The frauds on which it has measured the version, besides those of validation.
        artifact: Its path in the version's MLflow run, if the version has a run.
    """

    version: str
    html: str
    unseen_frauds: int
    artifact: str | None


def write_report(
    registry: Registry,
    version: str,
    config: Config,
    sources: Sequence[TrainingSource] = (),
    alarms: Sequence[Alarm] = (),
    on_window: Callable[[int, int], None] = lambda *_: None,
) -> ValidationReport:
    """Report on a version, and add that to its run. No earlier report is replaced.

    With no `sources`, it has only what was recorded as the version was validated and gated.
    """
    model, listed = registry.load(version), registry.version(version)
    champion = registry.serving() if sources else None
    champion = champion if champion and champion.version != version else None
    rows = replay_unseen(sources, config, model, champion, on_window)
    html = _render(
        model,
        listed,
        config,
        measured=rows and Measurement.of(rows, model, config),
        source=sources[0].name if sources else None,
        champion=champion and champion.version,
        alarms=[each for each in alarms if each.model == version],
    )
    artifact = f"{_FOLDER}/validation-{datetime.now(UTC):%Y%m%dT%H%M%S.%fZ}.html"
    if listed.run_id:
        registry.store_text(listed.run_id, artifact, html)
    return ValidationReport(
        version, html, rows.counts["fraud"] if rows else 0, listed.run_id and artifact
    )


def latest_report(registry: Registry, version: str, config: Config) -> str:
    """The last report in a version's run or, if it has none, one of what was recorded."""
    listed = registry.version(version)
    stored = listed.run_id and registry.last_text(listed.run_id, _FOLDER)
    return stored or _render(registry.load(version), listed, config)


def _render(
    model: Model, listed: Version, config: Config, measured: Measurement | None = None, **about: Any
) -> str:
    detectors = {"arrival": model.arrival, "close": model.detector}
    points = {at: each.operating_point for at, each in detectors.items() if each}
    judged = measured if measured and measured.can_judge else None
    curves = {
        at: each.curve for at, each in points.items() if each.curve and each.curve.illicit[-1]
    }
    curves = {at: judged.curve(at) for at in judged.thresholds} if judged else curves

    def date_of(window: int) -> str:
        return formatting.moment(config.axis.format_one(config.spec.start(window))).removesuffix(
            " 00:00:00"
        )

    return _template().render(
        {"source": None, "champion": None, "alarms": []} | about,
        model=model,
        listed=listed,
        config=config,
        points=points,
        measured=measured,
        judged=judged,
        curves=curves,
        choices={at: _choices(points[at], curves[at], config) for at in points if at in curves},
        drivers=_drivers(measured, config) if measured else [],
        kinds=_fraud_kinds(judged, config) if judged else ([], ""),
        plots=plots,
        date_of=date_of,
        now=datetime.now(UTC),
        release=installed("deftstream"),
    )


def _choices(point: OperatingPoint, curve: Any, config: Config) -> list[dict[str, Any]]:
    """What the version's own thresholds do on a curve, and what some others would."""
    targets, block = point.targets or config.train.targets, point.block_threshold
    reviews = sorted({point.threshold, *(t for t in _OTHER_THRESHOLDS if t <= (block or 1))})
    return [
        curve.figures(Thresholds(each, block), targets)
        | {"threshold": each, "is_own": each == point.threshold}
        for each in reviews
    ]


def _drivers(measured: Measurement, config: Config) -> list[tuple[str, str, float, float]]:
    """The commonest reasons: each one's code and words, and the alerts that have it, and first."""
    glossary, rows = Glossary(feature_set_for(config, measured.model.feature_set)), measured.rows
    words, alerts = {each.code: each.description for each in glossary.features}, rows.reasons[""]
    return [
        (
            code,
            (_OF_SECOND_STAGE | words).get(code, ""),
            count / alerts,
            rows.first_reasons[code] / alerts,
        )
        for code, count in rows.reasons.most_common(_DRIVERS + 1)
        if code
    ]


def _fraud_kinds(measured: Measurement, config: Config) -> tuple[list[Any], str]:
    """The groups by the kind of fraud, or why the file of labels cannot give them."""
    try:
        named = read_fraud_kinds(config.labels.file, config.edges.normalise_ids)
    except SourceError as error:
        return [], str(error)
    kinds: Any = zip(hash_ids(named["id"]).tolist(), named["kind"].to_pylist(), strict=True)
    return measured.by_fraud_kind(dict(kinds)), ""


@cache
def _template() -> jinja2.Template:
    def unless_missing(format: Callable[[float], str]) -> Callable[[Any], str]:
        return lambda value: "–" if value is None or math.isnan(value) else format(value)  # noqa: RUF001

    templates = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    formats = {
        "figure": "{:.3f}",
        "whole": "{:,.0f}",
        "money": "{:,.2f}",
        "share": "{:.1%}",
        "rate": "{:,.1f}",
        "fine_share": "{:.2%}",
    }
    templates.filters.update({name: unless_missing(each.format) for name, each in formats.items()})
    templates.filters.update(probability=formatting.probability, moment=formatting.moment)
    return templates.get_template("report.html")
