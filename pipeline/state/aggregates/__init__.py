"""The state behind users' aggregates: exact sliding counts, sums and maxima over event time."""
