"""Posts alerts, alarms and promotions to a user's receiver.

It is a process of its own that follows the archive and MLflow, so it cannot hold up scoring.
"""
