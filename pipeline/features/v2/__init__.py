"""Feature set 2: the graph memory, read as each payment arrives and again at the window's close."""
