"""Recorded streams: the datasets that can be trained on, scored and replayed."""
