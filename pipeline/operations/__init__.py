"""What an operator sees: metrics, probes, and `status`."""
