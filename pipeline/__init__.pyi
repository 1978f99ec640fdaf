from .lifecycle.training.pyg_snapshots import snapshots as snapshots
from .notebook.interface import evaluate as evaluate, init as init, score as score, train as train
