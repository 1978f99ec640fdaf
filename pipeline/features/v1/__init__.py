"""Feature set 1: an account's part in the window, its decayed past, and its pairs' pasts."""
