"""Numba kernels that score with DEFT-T on a CPU: `deft/` in a few passes over memory."""
