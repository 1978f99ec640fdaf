"""Kafka's record batches, read and written whole, with no Python object for a record.

The format is that of magic 2, which Kafka's documentation gives under "Message Format".
"""
