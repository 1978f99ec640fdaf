"""`serve`: it decides on each payment over HTTP, before the payment is authorised.

`app` takes requests, and `decider` answers them from memory. Nothing on that path waits for the
network. Threads do: `follower` keeps the memory current, and `senders` empty the `journal`.
"""
