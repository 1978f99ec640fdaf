"""Examples on disk, so that training holds a few windows at a time however many there are."""

from collections.abc import Sequence
from dataclasses import fields
from pathlib import Path
from typing import Any, TypeVar, overload

import numpy as np
from safetensors.numpy import load_file, save_file

from .snapshot import Example, GraphSnapshot, LinkExample

E = TypeVar("E", Example, LinkExample)


class DiskDataset(Sequence[E]):
    """A list of examples that is kept on disk, in one safetensors file each.

    A slice or a subset is a view of the same files, and must not be appended to.

    Args:
        kind: The examples' class.
        folder: Where the files are. The caller creates and removes it.
        numbers: The files of a view. A new dataset has none.
    """

    def __init__(self, kind: type[E], folder: Path, numbers: Sequence[int] = range(0)) -> None:
        self._kind: type[E] = kind
        self._folder, self._numbers = folder, numbers

    def append(self, example: E) -> None:
        values = _values(example.snapshot) | _values(example)
        arrays = {
            name: np.asarray(each, order="C")
            for name, each in values.items()
            if name != "snapshot" and each is not None
        }
        save_file(arrays, self._folder / f"{len(self)}.safetensors")
        self._numbers = range(len(self) + 1)

    def subset(self, places: Sequence[int]) -> "DiskDataset[E]":
        """A view of the examples at these positions."""
        return DiskDataset(self._kind, self._folder, [self._numbers[n] for n in places])

    def __len__(self) -> int:
        return len(self._numbers)

    @overload
    def __getitem__(self, index: int) -> E: ...
    @overload
    def __getitem__(self, index: slice) -> "DiskDataset[E]": ...
    def __getitem__(self, index: int | slice) -> "E | DiskDataset[E]":
        if isinstance(index, slice):
            return DiskDataset(self._kind, self._folder, self._numbers[index])
        arrays = load_file(self._folder / f"{self._numbers[index]}.safetensors")
        values: dict[str, Any] = {
            name: each if each.ndim else each.item() for name, each in arrays.items()
        }
        snapshot = GraphSnapshot(
            **{field.name: values.pop(field.name) for field in fields(GraphSnapshot)}
        )
        return self._kind(snapshot, **values)


def _values(record: Any) -> dict[str, Any]:
    return {field.name: getattr(record, field.name) for field in fields(record)}
