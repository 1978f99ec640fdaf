"""The console's routes, with one Flask blueprint for each page."""
