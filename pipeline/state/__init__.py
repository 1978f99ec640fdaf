"""What the stream remembers of accounts, pairs and edges, in NumPy arrays."""
