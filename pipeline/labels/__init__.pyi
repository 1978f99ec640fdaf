from .ground_truth import (
    EdgeFinder as EdgeFinder,
    GroundTruth as GroundTruth,
    Subjects as Subjects,
    earliest_known_at as earliest_known_at,
    edges_in as edges_in,
    labels_about_edges as labels_about_edges,
    labels_in_history as labels_in_history,
    max_lead_windows as max_lead_windows,
    truth_records as truth_records,
)
from .maturity import Maturity as Maturity, horizon_warning as horizon_warning
from .precedence import (
    LABEL as LABEL,
    PRECEDENCE as PRECEDENCE,
    LabelLog as LabelLog,
    LabelTimeline as LabelTimeline,
    codes_at as codes_at,
    for_history as for_history,
    label_codes as label_codes,
    label_records as label_records,
    last_where as last_where,
    matches as matches,
    of_kind as of_kind,
    revise as revise,
)
from .presumption import LabelCensus as LabelCensus, presumes_licit as presumes_licit
