"""How many alerts are plausible. The gate and the `alert_rate` alarm share this limit."""

from scipy.special import bdtrc

from ...config.config import Config
from .labelled_scores import LabelledScores

# Labels follow alerts if alerts have them so many times as often as all rows do, and not by chance.
_MIN_SELECTION_FACTOR, _SIGNIFICANCE = 2, 0.001


def has_biased_labels(rows: LabelledScores, config: Config) -> bool:
    """Whether the labels are a selection of suspicious rows, such as chargebacks and verdicts.

    Most rows must lack a label. Either the labelled rows then hold more fraud than a stream
    plausibly does, or the model alerts on them far more often than on all rows.
    """
    if not 0 < len(rows.labels) < len(rows.missing_scores):
        return False
    if rows.base_rate > config.gate.max_base_rate:
        return True
    labelled_share = len(rows.labels) / (len(rows.labels) + len(rows.missing_scores))
    labelled_alerts = int(rows.alerts.sum())
    alerts = labelled_alerts + int(rows.missing_alerts.sum())
    if labelled_alerts <= _MIN_SELECTION_FACTOR * labelled_share * alerts:
        return False
    return bool(bdtrc(labelled_alerts - 1, alerts, labelled_share) < _SIGNIFICANCE)


def max_alert_rate(rows: LabelledScores | None, usual: float, config: Config) -> float:
    """The highest plausible share of alerts among all rows.

    It is `gate.max_alert_factor` times the highest of three rates: the share of rows that are
    illicit, the alert budget, and the usual alert rate. So a model may alert far more than a
    champion that has gone blind, as long as the labels bear it out.

    Args:
        rows: Recent rows with their labels, if there are any. Biased labels must be corrected.
        usual: The alert rate so far. One flood does not excuse another, so it counts only up to
            `gate.max_base_rate`.
        config: The stream's settings.
    """
    usual = min(usual, config.gate.max_base_rate)
    illicit = rows.illicit_share if rows else 0
    return min(config.gate.max_alert_factor * max(illicit, config.train.alert_budget, usual), 1)
