"""The rules in the console: their changes, and what they have done."""
