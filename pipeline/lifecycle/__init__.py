"""A model's life: the registry, training, evaluation, monitoring, and retraining with its gate."""
