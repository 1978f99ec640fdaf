"""All that talks to Kafka: kafka-python for administration and users' clients, and aiokafka,
whose batches are far cheaper to produce, for the worker and for replays."""
