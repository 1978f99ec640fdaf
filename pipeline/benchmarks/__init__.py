"""`deftstream bench`: each of our figures, measured beside what it is compared with."""
