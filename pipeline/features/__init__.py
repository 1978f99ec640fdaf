"""What a model is told about a window's nodes and edges, and how each fact is put into words."""
