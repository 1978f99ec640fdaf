"""Wavelets against dense linear algebra, with NumPy's Chebyshev series as the independent truth."""

import numpy as np
import pytest
import torch
from numpy.polynomial import chebyshev
from scipy.integrate import quad

from deftstream.models import DeftSettings
from deftstream.models.deft import Graph
from deftstream.models.deft.modules import Spectral, apply_filter, rescalings


def filtered(adjacency, response, x):
    """`U g(Λ) Uᵀ x`."""
    degree = adjacency.numpy().sum(1)
    scale = np.where(degree > 0, degree.clip(min=1) ** -0.5, 0)
    eigenvalues, u = np.linalg.eigh(
        np.eye(len(degree)) - scale[:, None] * adjacency.numpy() * scale
    )
    return u @ np.diag(response(eigenvalues)) @ u.T @ x.numpy()


def wavelet(coefficients, scale):
    """`g(sλ)`; above scale 1, clamped and projected by adaptive quadrature."""

    def scaled(eigenvalue):
        return chebyshev.chebval(np.minimum(scale * eigenvalue, 2) - 1, coefficients)

    if scale <= 1:
        return scaled
    kink = [np.arccos(2 / scale - 1)]
    integrals = [
        quad(
            lambda t, k=k: np.cos(k * t) * scaled(np.cos(t) + 1), 0, np.pi, points=kink, limit=200
        )[0]
        for k in range(len(coefficients))
    ]
    projected = np.array(integrals) * 2 / np.pi
    projected[0] /= 2
    return lambda eigenvalue: chebyshev.chebval(eigenvalue - 1, projected)


@pytest.mark.parametrize("order", [1, 2, 5, 16])
@pytest.mark.parametrize("scale", [0.1, 0.5, 1, 1.5, 4, 10])
def test_each_scale_equals_its_eigendecomposition(edges, adjacency, order, scale):
    x, coefficients = torch.randn(7, 3).double(), torch.randn(order).double()
    scaled = rescalings(order, [scale])[0] @ coefficients
    result = apply_filter(x, Graph(edges, 7, x.dtype), scaled[:, None].expand(order, 3))
    expected = filtered(adjacency, wavelet(coefficients.numpy(), scale), x)
    np.testing.assert_allclose(result, expected, atol=1e-10 if scale <= 1 else 1e-3)


def test_module_mixes_every_heads_scales_as_separate_filters_would(edges, adjacency):
    scales = (0.3, 1.0, 2.5)
    module = Spectral(DeftSettings(hidden=8, filter_heads=2, order=5, scales=scales)).double()
    module.mix.data.normal_()
    x, filters = torch.randn(7, 8).double(), torch.randn(2, 5).double()
    expected = np.zeros((7, 8))
    for head, channels in enumerate((slice(0, 4), slice(4, 8))):
        for mix, scale in zip(module.mix.detach().numpy(), scales, strict=True):
            response = wavelet(filters[head].numpy(), scale)
            expected[:, channels] += mix[channels] * filtered(adjacency, response, x[:, channels])
    np.testing.assert_allclose(
        module(x, Graph(edges, 7, x.dtype), filters).detach(), expected, atol=1e-4
    )


def test_filters_start_near_all_pass(edges):
    filters, _ = Spectral(DeftSettings()).evolve_filters(torch.randn(7, 64), Graph(edges, 7), None)
    torch.testing.assert_close(filters, torch.eye(1, 4).expand(4, 4), atol=0.25, rtol=0)


def test_gradient_of_the_sparse_product_is_right(edges):
    inputs = (
        torch.randn(7, 3).double().requires_grad_(),
        torch.randn(4, 3).double().requires_grad_(),
    )
    graph = Graph(edges, 7, torch.float64)
    assert torch.autograd.gradcheck(lambda x, c: graph.propagate(apply_filter(x, graph, c)), inputs)
