"""Monitoring of a running stream: live quality, and alarms on drift."""
