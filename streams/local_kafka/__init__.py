"""A real, single-node Apache Kafka on loopback, with nothing for the user to install."""
