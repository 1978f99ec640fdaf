from .cpu.forest import Forest as Forest
from .cpu.layer import Adjacency as Adjacency
from .cpu.perceptron import perceptron_logits as perceptron_logits
from .cpu.simd import Vector as Vector, full as full, load as load, store as store
from .cpu.threads import map_chunks as map_chunks
from .cpu.weights import (
    KernelScaler as KernelScaler,
    Moments as Moments,
    dense as dense,
    scale as scale,
)
from .fast_paths import (
    Predictor as Predictor,
    fastest_predictor as fastest_predictor,
    kernel_scalers as kernel_scalers,
    torch_predictor as torch_predictor,
)
