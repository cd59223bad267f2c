"""Reads rows straight from where HDF5 put them.

Opening a file through HDF5 costs a millisecond, which random access over thousands of parts cannot
pay each time. A sealed file never changes, so its chunks' addresses are looked up only once.
"""

import os
from io import FileIO
from pathlib import Path

import h5py
import numpy as np

from ..errors import InputError, require
from .file import Identity, Place, changed, identity_of

_BLOSC = 32001


class DirectRows:
    def __init__(
        self, path: Path, identity: Identity, dataset: h5py.Dataset, places: list[tuple[int, int]]
    ) -> None:
        """`places` has the address of each chunk, and its size if it is compressed, or else 0."""
        self._path, self._identity = os.fspath(path), identity
        self._shape, self._dtype = dataset.shape, dataset.dtype
        self._step, self._places = (dataset.chunks or dataset.shape)[0], np.array(places)

    @classmethod
    def of(cls, path: Place, identity: Identity, dataset: h5py.Dataset) -> "DirectRows | None":
        """None for text, and for a layout that some other tool has changed."""
        settings, rows = dataset.id.get_create_plist(), len(dataset)
        filters = [settings.get_filter(i)[0] for i in range(settings.get_nfilters())]
        plain = dataset.dtype.kind in "biuf" and dataset.size and filters in ([], [_BLOSC])
        if not plain or not isinstance(path, Path):
            return None
        if dataset.chunks is None:
            start = dataset.id.get_offset()
            return None if start is None else cls(path, identity, dataset, [(start, 0)])
        chunks: list[h5py.h5d.StoreInfo] = []
        dataset.id.chunk_iter(chunks.append)
        corners = [(row, *[0] * (dataset.ndim - 1)) for row in range(0, rows, dataset.chunks[0])]
        whole_rows = dataset.chunks[1:] == dataset.shape[1:]
        if not whole_rows or [c.chunk_offset for c in chunks if not c.filter_mask] != corners:
            return None
        places = [(chunk.byte_offset, chunk.size if filters else 0) for chunk in chunks]
        return cls(path, identity, dataset, places)

    def read(self, start: int, stop: int) -> np.ndarray:
        result = np.empty((stop - start, *self._shape[1:]), self._dtype)
        with open(self._path, "rb", buffering=0) as file:  # noqa: PTH123 (a Path is slower)
            if identity_of(file.fileno()) != self._identity:
                raise changed(self._path)
            row = start
            while row < stop:
                chunk, skipped = divmod(row, self._step)
                count = min(self._step - skipped, stop - row)
                target = result[row - start :][:count].reshape(-1).view(np.uint8)
                self._fill(file, chunk, skipped * len(target) // count, target)
                row += count
        return result

    def _fill(self, file: FileIO, chunk: int, skipped: int, target: np.ndarray) -> None:
        address, packed_size = self._places[chunk].tolist()
        file.seek(address if packed_size else address + skipped)
        if packed_size:
            unpacked = require("numcodecs", "compress").Blosc().decode(file.read(packed_size))
            target[:] = np.frombuffer(unpacked, np.uint8, len(target), skipped)
            return
        while len(target):  # one call reads at most 2 GB
            if not (count := file.readinto(target.data)):
                raise InputError(f"{self._path} is cut short")
            target = target[count:]
