"""Examples on disk, so that training holds a few windows at a time however many there are."""

from collections.abc import Sequence
from pathlib import Path
from typing import overload

import numpy as np
from safetensors.numpy import load_file, save_file

from .snapshot import Example, Snapshot


class Spool(Sequence[Example]):
    """A list of examples, one file each. A slice shares its files."""

    def __init__(self, folder: Path, files: Sequence[Path] = ()) -> None:
        self._folder = folder
        self._files = list(files)

    def append(self, example: Example) -> None:
        snapshot, file = example.snapshot, self._folder / f"{len(self)}.safetensors"
        arrays = {
            "x": snapshot.x,
            "edge_index": snapshot.edge_index,
            "edge_attr": snapshot.edge_attr,
            "gap": np.array([snapshot.gap]),
            "y": example.y,
        }
        save_file({name: np.ascontiguousarray(each) for name, each in arrays.items()}, file)
        self._files.append(file)

    def __len__(self) -> int:
        return len(self._files)

    @overload
    def __getitem__(self, index: int) -> Example: ...
    @overload
    def __getitem__(self, index: slice) -> "Spool": ...
    def __getitem__(self, index: int | slice) -> "Example | Spool":
        if isinstance(index, slice):
            return Spool(self._folder, self._files[index])
        saved = load_file(self._files[index])
        snapshot = Snapshot(
            saved["x"], saved["edge_index"], saved["edge_attr"], saved["gap"].item()
        )
        return Example(snapshot, saved["y"])
