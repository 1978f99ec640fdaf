"""Everything that talks to Kafka.

Administration and the users' clients use kafka-python. The worker and replays use aiokafka, whose
batches are far cheaper to produce.
"""
