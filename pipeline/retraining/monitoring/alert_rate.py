"""How many alerts are plausible. The gate and the `alert_rate` alarm share this limit."""

from ...config.config import Config
from .labelled_scores import LabelledScores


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
