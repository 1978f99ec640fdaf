"""The long-running processes, of which none imports another, and the `operations` they share."""
