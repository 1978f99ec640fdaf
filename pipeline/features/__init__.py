"""What a model is told about a window's nodes and edges. Every feature has a name."""
