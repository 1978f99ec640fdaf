"""Recorded streams: the datasets and files that can be trained on, scored and replayed."""
