"""What a value means: the one set of rules for ids, numbers, times and labels.

A cell of a file, a field of a message and a field of a request are all read by these parsers.
"""
