"""The model benchmark. `python -m deftstream.models.bench` needs no Kafka, Arrow or MLflow."""
