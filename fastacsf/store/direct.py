"""Reads rows straight from where HDF5 put them.

Opening a file through HDF5 costs a millisecond, which random access over thousands of parts cannot
pay each time. A sealed file never changes, so its chunks' addresses are looked up only once.
"""

import os
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from ..errors import InputError, require

_BLOSC = 32001


def _identity(status: os.stat_result) -> tuple[int, ...]:
    return status.st_size, status.st_mtime_ns


class DirectRows:
    def __init__(self, path: Path, dataset: h5py.Dataset, places: list[Any], packed: bool) -> None:
        self._path, self._identity = os.fspath(path), _identity(path.stat())
        self._shape, self._dtype, self._packed = dataset.shape, dataset.dtype, packed
        self._step, self._places = (dataset.chunks or dataset.shape)[0], np.array(places)

    @classmethod
    def of(cls, path: Any, dataset: h5py.Dataset) -> "DirectRows | None":
        """None for text, and for a layout that some other tool has changed."""
        settings, rows = dataset.id.get_create_plist(), len(dataset)
        filters = [settings.get_filter(i)[0] for i in range(settings.get_nfilters())]
        plain = isinstance(path, Path) and dataset.dtype.kind in "biuf" and dataset.size
        if not plain or filters not in ([], [_BLOSC]):
            return None
        if dataset.chunks is None:
            start = dataset.id.get_offset()
            return None if start is None else cls(path, dataset, [(start, 0)], False)
        chunks: list[Any] = []
        dataset.id.chunk_iter(chunks.append)
        corners = [(row, *[0] * (dataset.ndim - 1)) for row in range(0, rows, dataset.chunks[0])]
        whole_rows = dataset.chunks[1:] == dataset.shape[1:]
        if not whole_rows or [c.chunk_offset for c in chunks if not c.filter_mask] != corners:
            return None
        return cls(path, dataset, [(c.byte_offset, c.size) for c in chunks], bool(filters))

    def read(self, rows: slice) -> np.ndarray:
        start, stop, _ = rows.indices(self._shape[0])
        result = np.empty((max(stop - start, 0), *self._shape[1:]), self._dtype)
        with open(self._path, "rb", buffering=0) as file:  # noqa: PTH123 (a Path is slower)
            if _identity(os.fstat(file.fileno())) != self._identity:
                raise InputError(f"{self._path} has changed since it was opened")
            row = start
            while row < stop:
                chunk, skipped = divmod(row, self._step)
                count = min(self._step - skipped, stop - row)
                target = result[row - start :][:count].reshape(-1).view(np.uint8)
                address, size = self._places[chunk].tolist()
                self._fill(file, address, size, skipped * len(target) // count, target)
                row += count
        return result

    def _fill(self, file: Any, address: int, size: int, skipped: int, target: np.ndarray) -> None:
        file.seek(address if self._packed else address + skipped)
        if self._packed:
            unpacked = require("numcodecs", "compress").Blosc().decode(file.read(size))
            target[:] = np.frombuffer(unpacked, np.uint8, len(target), skipped)
        elif file.readinto(target) != len(target):
            raise InputError(f"{self._path} is cut short")
