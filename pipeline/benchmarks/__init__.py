"""`deftstream bench`: throughput, latency and memory, each measured beside a baseline."""
