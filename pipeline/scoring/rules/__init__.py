"""Turns a rule's SQL condition into a function of a batch of rows.

`names` says what a condition may read, `terms` computes values, and `conditions` compares them.
Nothing is handed to a database: only what these modules list can run.
"""
