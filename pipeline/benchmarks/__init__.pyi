from .harness import Workload as Workload, fit as fit
from .interfaces import Interfaces as Interfaces
from .parts import PARTS as PARTS, Part as Part
from .run import BenchResults as BenchResults, run_bench as run_bench
