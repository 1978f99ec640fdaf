"""How well the stream is being scored, and whether that is changing."""
