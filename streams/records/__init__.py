"""The record types, their Arrow schemas, event time, topic names and size limits."""
