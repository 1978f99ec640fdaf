"""What an operator sees of a stream: metrics, probes, mapping checks and `status`."""
