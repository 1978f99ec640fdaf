"""The rules for labels: what a label is about, which one holds, and when a window is mature."""
