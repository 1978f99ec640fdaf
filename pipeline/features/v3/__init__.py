"""Feature set 3: set 2, with a history of the user's own fields and, at arrival, suspicion."""
