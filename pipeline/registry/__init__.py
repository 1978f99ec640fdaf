"""MLflow: the runs that record training, and the registry of model versions."""
