"""The console's routes, one blueprint to a page."""
