"""Avro, Protobuf and JSON Schema, through any registry that speaks Confluent's API."""
