"""With no GPU, the kernels are interpreted and compiled. Triton reads that choice as it loads."""

import os
import subprocess
import sys
from copy import deepcopy
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch

from deftstream.models.core import DeftSettings
from deftstream.models.kernels import fastest_predictor, torch_predictor
from deftstream.models.kernels.fast_paths import triton_predictor
from tests.models.networks import assert_agrees, network, windows
from tests.models.synthetic import SMALL

triton = pytest.importorskip("triton")

SETTINGS = [
    DeftSettings(),
    replace(SMALL, attention_heads=3, layers=2),
    replace(SMALL, aggregator="gat"),
]


@pytest.mark.gpu
@pytest.mark.parametrize("predictor", [torch_predictor, fastest_predictor])
@pytest.mark.parametrize("settings", SETTINGS)
@pytest.mark.parametrize("task", ["edge", "node"])
@pytest.mark.parametrize("memory", [False, True])
def test_gpu_agrees_with_the_cpu(predictor, settings, task, memory, caplog):
    on_cpu, snapshots = network(settings, task, memory), windows(5_000, 20_000, memory)
    assert_agrees(predictor(deepcopy(on_cpu).cuda()), on_cpu, snapshots, 2e-4)
    assert "do not run" not in caplog.text


@pytest.mark.gpu
@pytest.mark.parametrize("settings", [*SETTINGS, replace(SMALL, aggregator="mlp")])
def test_scores_repeat_to_the_bit(settings):
    on_gpu = network(settings, memory=True).cuda()
    snapshot = windows(20_000, 200_000, memory=True)[0]
    (first, state), *others = (fastest_predictor(on_gpu)(snapshot, {}) for _ in range(5))
    for logits, again in others:
        np.testing.assert_array_equal(logits, first)
        torch.testing.assert_close(again, state, atol=0, rtol=0)


@pytest.mark.gpu
def test_no_window_makes_triton_compile_again(monkeypatch):
    predictor, compiled = fastest_predictor(network(SMALL, memory=True).cuda()), []
    monkeypatch.setattr(triton.knobs.runtime, "jit_cache_hook", lambda **it: compiled.append(it))
    for snapshot in (*windows(memory=True), *windows(4_096, 16_384, memory=True)):
        predictor(snapshot, {})
    assert [each["repr"] for each in compiled] == []


def test_interpreted_kernels_agree_with_torch():
    code = f"import runpy, tests.conftest; runpy.run_path({__file__!r}, run_name='__main__')"
    run = subprocess.run(
        [sys.executable, "-c", code],
        cwd=Path(__file__).parents[4],
        env=os.environ | {"TRITON_INTERPRET": "1"},
        capture_output=True,
        text=True,
    )
    assert (run.returncode, run.stdout) == (0, "agreed\n" * len(SETTINGS)), run.stderr


def test_kernels_compile_for_an_h100(monkeypatch):
    from triton.backends.compiler import GPUTarget
    from triton.compiler import ASTSource

    from deftstream.models.kernels.triton import kernels

    compiled = set()

    def compile_instead(kernel, _, *arguments, warps=4):
        named = dict(zip(kernel.arg_names, arguments, strict=True))
        constants = {name: value for name, value in named.items() if name.isupper()}
        kinds = {bool: "i1", int: "i32", float: "fp32"}
        signature = {
            name: kinds.get(type(value)) or ("*fp32" if value.is_floating_point() else "*i64")
            for name, value in named.items()
        }
        source = ASTSource(kernel, signature | dict.fromkeys(constants, "constexpr"), constants)
        options = {"num_warps": warps, "enable_fp_fusion": True}
        binary = triton.compile(source, GPUTarget("cuda", 90, 32), options)
        assert binary.metadata.shared < 227 * 1_024
        compiled.add(kernel.__name__)

    monkeypatch.setattr(kernels, "launch", compile_instead)
    triton_predictor(network(DeftSettings()))(windows()[1], {})
    assert compiled == {"scale", "propagate", "attend", "score_edges"}


if __name__ == "__main__":
    from deftstream.models.kernels.triton import modules

    modules._HUB_DEGREE, modules._HUB = (
        8,
        (512, 4),
    )  # so that a small window's hub takes several blocks
    for settings, memory in zip(SETTINGS, (False, True, False), strict=True):
        each = network(settings, memory=memory)
        assert_agrees(triton_predictor(each), each, windows(30, 70, memory)[:3], 3e-5)
        print("agreed")
