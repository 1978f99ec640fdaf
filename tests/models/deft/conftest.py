import pytest
import torch


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


@pytest.fixture
def edges():
    """Seven nodes: a triangle with a tail, a pair, and a loner; with a loop and repeats."""
    return torch.tensor([[0, 1, 2, 2, 4, 1, 3, 0], [1, 2, 0, 3, 5, 0, 3, 1]])


@pytest.fixture
def adjacency():
    """The simple undirected graph under `edges`, written out."""
    matrix = torch.zeros(7, 7, dtype=torch.float64)
    for i, j in [(0, 1), (1, 2), (0, 2), (2, 3), (4, 5)]:
        matrix[i, j] = matrix[j, i] = 1
    return matrix
