"""The suspect graph, through which suspicion flows between payments. Nothing here does I/O.

`graph` keeps the recent payments whose first scores were not negligible. `surroundings` measures
the suspicion around some of them, and `looks` has a model's second stage correct their scores.
`risks` sums those scores up by account.

Only first scores and labels are suspicion. A corrected score never is, so it cannot confirm itself.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
