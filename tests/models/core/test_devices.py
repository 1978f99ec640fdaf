"""A GPU that fails. Where there is none, torch is told that there is, and fails for real."""

import pytest
import torch

from deftstream.models.core import CPU, DeviceError, choose_device, devices, on_device


@pytest.fixture(autouse=True)
def listed(monkeypatch):
    if torch.cuda.is_available():
        pytest.skip("this GPU works")
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    monkeypatch.setattr(devices, "_failed", set())


def test_an_unusable_gpu_is_passed_over_or_named(caplog):
    assert [choose_device("auto"), choose_device("auto")] == [CPU, CPU]
    assert caplog.text.count("The GPU cannot be used, so this process goes on with the CPU") == 1
    with pytest.raises(DeviceError, match='The GPU "cuda" cannot be used'):
        choose_device("cuda")


def test_work_for_which_the_gpu_has_no_room_is_done_on_the_cpu_from_then_on(monkeypatch):
    monkeypatch.setattr(devices, "_trial_error", lambda _: None)
    tried = []

    def work(device):
        tried.append(device.type)
        if device != CPU:
            raise torch.OutOfMemoryError("CUDA out of memory. Tried to allocate 2.00 GiB.")

    with pytest.raises(DeviceError, match="is out of memory"):
        on_device("cuda", work)
    for _ in range(2):
        on_device("auto", work)
    assert tried == ["cuda", "cuda", "cpu", "cpu"]
