"""What the stream remembers between windows, and the hash tables that hold it."""
