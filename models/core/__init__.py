"""What every model shares: its input, the scorer protocol, the fit loop, calibration, metrics."""
