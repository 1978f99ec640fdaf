"""`deftstream demo`: the whole pipeline in one go."""
