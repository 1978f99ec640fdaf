from .arrival_quality import measure_decisions as measure_decisions
from .drift import max_alert_rate as max_alert_rate
from .labelled_scores import (
    LabelledScores as LabelledScores,
    MatureWindows as MatureWindows,
    as_labels_show as as_labels_show,
    scored_windows as scored_windows,
)
from .late_labels import count_late_labels as count_late_labels
from .monitor import Monitor as Monitor, WindowReport as WindowReport
from .quality import (
    Quality as Quality,
    QualityReport as QualityReport,
    measure as measure,
    measured_frauds as measured_frauds,
    read_mature_scores as read_mature_scores,
)
from .skew import Replayed as Replayed, replay_arrivals as replay_arrivals
