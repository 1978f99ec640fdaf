"""The worker: the engine between Kafka's topics, with a commit that loses and repeats nothing."""
