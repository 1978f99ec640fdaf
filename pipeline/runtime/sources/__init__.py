"""Opens a dataset or a user's file under a home's config, and guesses that config for a file."""
