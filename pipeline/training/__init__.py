"""From a stream's past to a registered model."""
