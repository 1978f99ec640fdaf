"""Converts between Kafka messages and Arrow tables, and validates what comes in."""
