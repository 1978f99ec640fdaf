"""Users' aggregates as features, which can be added to any feature set."""
