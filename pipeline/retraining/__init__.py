"""Retraining: the scheduler, the job, the gate, the shadow test, and backtests of them all."""
