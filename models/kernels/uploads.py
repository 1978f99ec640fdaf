"""Copies a window to a GPU while the GPU works on the arrays that it has already.

The copy takes longer than all the arithmetic: a million edges bring 750 MB.
"""

from concurrent.futures import ThreadPoolExecutor
from typing import Any

import torch
from numpy.typing import NDArray
from torch import Tensor

from ..core.snapshot import GraphSnapshot

# In the order in which a `Classifier` reads them.
_ARRAYS = ("edge_index", "x", "context_slot", "context_attr", "edge_attr", "walks")
_CHUNK = 1 << 23  # values. One chunk crosses the bus while the next is put in pinned memory.


class Uploader:
    """A thread and a CUDA stream, which copy snapshots to one device."""

    def __init__(self, device: torch.device) -> None:
        self._stream, self._thread = torch.cuda.Stream(device), ThreadPoolExecutor(1, "upload")

    def start(self, snapshot: GraphSnapshot) -> Any:
        """Return a stand-in for the snapshot at once. Its arrays are tensors on the device."""
        copies = {
            name: self._thread.submit(self._copy, getattr(snapshot, name)) for name in _ARRAYS
        }
        return _ArrivingSnapshot(snapshot.gap, copies)

    def _copy(self, array: NDArray[Any]) -> tuple[Tensor, Any]:
        """Queue the copy, and return its target and the CUDA event of its end."""
        values = torch.as_tensor(array).reshape(-1)
        with torch.cuda.stream(self._stream):
            target = torch.empty_like(values, device=self._stream.device)
            for source, chunk in zip(values.split(_CHUNK), target.split(_CHUNK), strict=True):
                chunk.copy_(source.pin_memory(), non_blocking=True)
        return target.view(array.shape), self._stream.record_event()


class _ArrivingSnapshot:
    """A snapshot on its way. Reading an array makes the reader's stream wait for that one alone."""

    def __init__(self, gap: int, copies: dict[str, Any]) -> None:
        self.gap, self._copies = gap, copies

    def __getattr__(self, name: str) -> Tensor:
        tensor, arrived = self._copies[name].result()
        stream = torch.cuda.current_stream(tensor.device)
        stream.wait_event(arrived)
        tensor.record_stream(stream)  # or the next upload could reuse its memory too soon
        return tensor
