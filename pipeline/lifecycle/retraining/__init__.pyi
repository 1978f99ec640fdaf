from .backtesting import backtest as backtest, simulate_stream as simulate_stream
from .dataset import RetrainingDataset as RetrainingDataset
from .gate import GateResult as GateResult, run_gate as run_gate
from .gate_blocking import lost_blocking as lost_blocking
from .scheduler import Attempt as Attempt, SchedulerState as SchedulerState
from .service import serve as serve
from .thresholds import register_with_targets as register_with_targets, with_targets as with_targets
from .trainer import Trainer as Trainer
