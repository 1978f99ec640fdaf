"""Triton kernels for scoring on a GPU. They are off unless `DEFTSTREAM_TRITON=1`.

They agree with torch under Triton's interpreter, and compile for an H100, but have never run on
a GPU. Once the `gpu` tests and the model benchmark have passed on one, make them the default.
"""
