"""`serve`: it decides on each payment over HTTP, before the payment is authorised.

`app` takes requests, and `decider` answers them from memory. Nothing on that path waits for the
network. Threads do: `follower` keeps the memory current, and `senders` empty the `journal`.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
