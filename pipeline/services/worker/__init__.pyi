from .allocator import share_one_heap as share_one_heap
from .committer import Committer as Committer
from .outputs import output_messages as output_messages
from .process import Totals as Totals
from .resume_point import StartPosition as StartPosition
from .run import (
    run_worker as run_worker,
    stop_on_signals as stop_on_signals,
    tuned_interpreter as tuned_interpreter,
)
from .shard import Shard as Shard
