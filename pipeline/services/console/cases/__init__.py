"""Cases in the console: their part of the index, their queue, and all that one case shows."""
