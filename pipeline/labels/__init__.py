"""The rules for labels: which one holds, when a window is mature, and what is ground truth."""
