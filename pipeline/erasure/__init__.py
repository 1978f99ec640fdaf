"""Erases accounts and links from the archive, by giving each a random pseudonym for good.

Every row stays, so other accounts' histories and every score can still be recomputed.
"""
