from .measure import (
    Comparison as Comparison,
    compare as compare,
    training_edges_per_s as training_edges_per_s,
)
