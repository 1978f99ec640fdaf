import numpy as np

from deftstream.models.core import kernel
from deftstream.models.kernels import load, store
from deftstream.models.kernels.cpu.simd import asinh, exp, log1p, sin_cos


@kernel
def evaluate(x):
    for n in range(len(x) // 5):
        store(x, 5 * n, exp(load(x, 5 * n, 8)))
        store(x, 5 * n + 1, log1p(load(x, 5 * n + 1, 8)))
        store(x, 5 * n + 2, asinh(load(x, 5 * n + 2, 8)))
        store(x, 5 * n + 3, sin_cos(load(x, 5 * n + 3, 8))[0])
        store(x, 5 * n + 4, sin_cos(load(x, 5 * n + 4, 8))[1])


def test_series_are_as_good_as_float32():
    count, angles = 80_000, np.linspace(-300, 300, 80_000)
    cases = [  # the function, its arguments, and the relative and absolute tolerance
        (np.exp, np.linspace(-200, 0, count), 3e-7, 1e-37),
        (np.log1p, np.geomspace(1e-30, 1e37, count), 4e-7, 0),
        (np.arcsinh, np.linspace(0, 30, count), 3e-7, 2e-7),
        (np.sin, angles, 0, 3e-7),
        (np.cos, angles, 0, 3e-7),
    ]
    x = np.stack([case[1].reshape(-1, 8) for case in cases], axis=1).astype(np.float32)
    evaluate((found := x.copy()).reshape(-1, 8))
    for n, (function, _, relative, absolute) in enumerate(cases):
        np.testing.assert_allclose(found[:, n], function(x[:, n].astype(float)), relative, absolute)
