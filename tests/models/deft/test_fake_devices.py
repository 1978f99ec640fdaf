"""Both stages on torch's fake tensors, which refuse to mix devices though there is no GPU.

Autograd needs a driver even for a fake CUDA tensor. So gradients are taken on fake tensors of the
device "meta", which is just as foreign to the CPU's.
"""

from dataclasses import replace

import numpy as np
import pytest
import torch
from torch._subclasses import FakeTensorMode
from torch.fx.experimental.symbolic_shapes import ShapeEnv

from deftstream.models.deft import Classifier, ClassifierSpec, Corrector, Surroundings, layer
from tests.models import synthetic


@pytest.fixture(params=["cuda", "meta"])
def device(request, monkeypatch):
    def dense(starts, columns, values, size, **_):
        assert starts.device == columns.device == values.device
        return values.new_zeros(size)

    # Fake tensors have no sparse product, and no pinned memory.
    monkeypatch.setattr(torch, "sparse_csr_tensor", dense)
    monkeypatch.setattr(torch.Tensor, "pin_memory", lambda tensor: tensor)
    with FakeTensorMode(shape_env=ShapeEnv(), allow_non_fake_inputs=True):
        yield torch.device(request.param)


def run_twice(network, step, device):
    """The second step goes on from the first one's state."""
    output, state = step(step({})[1])
    assert {each.device.type for each in (output, *state.values())} == {device.type}
    if device.type == "meta":
        output.sum().backward()
        gradients = [each.grad for each in network.parameters() if each.grad is not None]
        assert {each.device.type for each in gradients} == {"meta"}


def run_first_stage(device, task="edge"):
    example = synthetic.window(np.random.default_rng(0), task)
    example = replace(example, snapshot=synthetic.with_memory(example.snapshot))
    with device:
        network = Classifier(ClassifierSpec.of(task, example.snapshot), synthetic.SMALL)
    network.observe(example)

    def step(state):
        loss, state = network.loss(example, state)
        return loss + network.penalty(1), state

    run_twice(network, step, device)


@pytest.mark.parametrize("task", ["edge", "node"])
def test_the_first_stage_stays_on_its_device(device, task):
    run_first_stage(device, task)


def test_the_second_stage_stays_on_its_device(device):
    x, features = np.ones((5, 10), np.float32), np.ones((7, 20), np.float32)
    around = Surroundings(x, np.array([[0, 1], [1, 2]]), np.zeros((2, 7), np.int64), features)
    with device:
        network = Corrector(10, 20)
    network.observe(around)
    run_twice(network, lambda state: network(around, state), device)


def test_a_tensor_that_is_left_on_the_cpu_is_found(device, monkeypatch):
    monkeypatch.setattr(layer.Graph, "propagate", lambda _, x: x + torch.ones(x.shape[1]))
    with pytest.raises(RuntimeError, match="same device"):
        run_first_stage(device)
