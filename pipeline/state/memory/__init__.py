"""The graph memory: what each account has lately done, with whom, and where its money came from.

`records` defines what is stored, `view` gathers the part that a window needs, and `timeline` takes
that part through the window's payments and labels one at a time. `component` ties them to History.
"""
