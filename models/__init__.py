"""DEFT and its training: arrays in, arrays out."""
