"""The `Source` interface of finite streams, the published datasets, and the simulator."""
