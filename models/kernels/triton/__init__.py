"""Triton kernels for scoring on a GPU. They add in a fixed order, so a score repeats to the bit."""
