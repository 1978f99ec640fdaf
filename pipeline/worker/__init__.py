"""The worker: it scores Kafka's input topics, and commits the results exactly once."""
