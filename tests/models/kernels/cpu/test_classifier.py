import sys
from dataclasses import replace

import numba
import numpy as np
import pytest
import torch

from deftstream.models.core import DeftSettings
from deftstream.models.kernels import fastest_predictor
from deftstream.models.kernels.cpu import layer
from deftstream.models.kernels.cpu.classifier import KernelClassifier
from tests.models.networks import assert_agrees, network, windows
from tests.models.synthetic import SMALL


@pytest.mark.parametrize(
    ("settings", "task"),
    [
        (DeftSettings(), "edge"),
        (SMALL, "edge"),
        (SMALL, "node"),
        (replace(SMALL, layers=2, order=1, evolution="input-free"), "edge"),
        (replace(SMALL, attention_heads=3, order=2, scales=(0.3, 4.0)), "edge"),
    ],
)
def test_kernels_agree_with_the_modules_window_after_window(settings, task):
    predictor = fastest_predictor(trained := network(settings, task))
    assert isinstance(predictor, KernelClassifier)
    assert_agrees(predictor, trained, windows(), 3e-5)


@pytest.mark.parametrize("task", ["edge", "node"])
def test_kernels_read_the_memory_as_the_modules_do(task):
    predictor = fastest_predictor(trained := network(SMALL, task, memory=True))
    assert isinstance(predictor, KernelClassifier)
    assert_agrees(predictor, trained, windows(700, memory=True), 1e-4)


@pytest.mark.parametrize(
    ("field", "spoil"),
    [
        ("context_slot", lambda slot: slot[::-1]),
        ("context_slot", lambda slot: slot + 9),
        ("context_attr", lambda each: each[1:]),
    ],
)
def test_context_that_would_lead_a_kernel_astray_is_refused(field, spoil):
    snapshot = windows(memory=True)[0]
    spoilt = replace(snapshot, **{field: spoil(getattr(snapshot, field))})
    with pytest.raises(ValueError, match="the context's"):
        KernelClassifier(network(SMALL, memory=True))(spoilt, {})


@pytest.mark.parametrize(
    "change",
    [{"aggregator": "gat"}, {"spectral": "static"}, {"spatial": False}, {"hrm": False}],
    ids=str,
)
def test_variants_are_left_to_torch(change):
    assert not isinstance(fastest_predictor(network(replace(SMALL, **change))), KernelClassifier)


def test_kernels_give_the_same_bits_on_any_number_of_threads(monkeypatch):
    predictor, large = KernelClassifier(trained := network(SMALL)), windows(7_000, 20_000)[:1]
    assert_agrees(predictor, trained, large, 1e-4)
    alone = predictor(*large, {})[0]
    monkeypatch.setattr(torch, "get_num_threads", lambda: 3)
    np.testing.assert_array_equal(predictor(*large, {})[0], alone)


@pytest.mark.parametrize(
    ("field", "spoil", "message"),
    [
        ("x", lambda x: x[:, :4], "shapes"),
        ("x", lambda x: x[:9], "not among the 9"),
        ("edge_index", lambda ends: ends - 1, "not among"),
        ("edge_attr", lambda each: each[1:], "shapes"),
        ("edge_attr", lambda each: each[:, 1:], "shapes"),
    ],
)
def test_snapshot_that_would_lead_a_kernel_astray_is_refused(field, spoil, message):
    snapshot = windows()[0]
    with pytest.raises(ValueError, match=message):
        KernelClassifier(network(SMALL))(
            replace(snapshot, **{field: spoil(getattr(snapshot, field))}), {}
        )


def test_torch_scores_where_the_kernels_cannot_be_imported(monkeypatch, caplog):
    monkeypatch.setitem(sys.modules, "deftstream.models.kernels.cpu.classifier", None)
    assert_agrees(fastest_predictor(trained := network(SMALL)), trained, windows(), 0)
    assert "ModuleNotFoundError" in caplog.text


def test_torch_scores_where_a_kernel_does_not_compile(monkeypatch, caplog):
    monkeypatch.setattr(layer, "aggregate", numba.njit(lambda *_: object()))
    assert_agrees(fastest_predictor(trained := network(SMALL)), trained, windows(), 0)
    assert "TypingError" in caplog.text
