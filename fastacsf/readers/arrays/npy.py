"""Rows of a `.npy` array, read on demand so that memory does not grow with the file."""

import math
from typing import IO

import numpy as np
from numpy.lib import format as npy_format

from ...errors import InputError

_HEADERS = {(1, 0): npy_format.read_array_header_1_0}


class Npy:
    """An array in a seekable stream. Pickled arrays are never loaded."""

    def __init__(self, name: str, stream: IO[bytes]) -> None:
        version = npy_format.read_magic(stream)
        header = _HEADERS.get(version, npy_format.read_array_header_2_0)
        self.shape, self._by_columns, self.dtype = header(stream)
        if self.dtype.hasobject:
            raise InputError(f"{name} cannot be read without unpickling it")
        self._name, self._stream, self._start = name, stream, stream.tell()

    def _values(self, first: int, count: int) -> np.ndarray:
        self._stream.seek(self._start + first * self.dtype.itemsize)
        content = self._stream.read(count * self.dtype.itemsize)
        if len(content) < count * self.dtype.itemsize:
            raise InputError(f"{self._name} is cut short")
        return np.frombuffer(content, self.dtype)

    def __getitem__(self, rows: slice | tuple[()]) -> np.ndarray:
        if not isinstance(rows, slice):
            order = "F" if self._by_columns else "C"
            return self._values(0, math.prod(self.shape)).reshape(self.shape, order=order)  # type: ignore[call-overload]
        chosen, width = range(self.shape[0])[rows], math.prod(self.shape[1:])
        if self._by_columns:
            starts = range(chosen[0], width * self.shape[0], self.shape[0])
            length = chosen[-1] - chosen[0] + 1
            columns = [self._values(start, length)[:: chosen.step].copy() for start in starts]
            return np.array(columns).reshape(*self.shape[:0:-1], len(chosen)).T
        if chosen.step == 1:
            values = self._values(chosen.start * width, len(chosen) * width)
        else:
            values = np.concatenate([self._values(row * width, width) for row in chosen])
        return values.reshape(len(chosen), *self.shape[1:])
