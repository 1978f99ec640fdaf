"""From a reason to retrain to a new champion: the agenda, the job, the gate, the backtest."""
