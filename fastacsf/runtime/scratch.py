"""Working memory for loops: one record per thread, reused from call to call."""

import math
import mmap
import threading

import numpy as np
from numpy.typing import DTypeLike

_CACHE_LINE = 64
_owned = threading.local()


def _rounded_up(size: int, multiple: int) -> int:
    return math.ceil(size / multiple) * multiple


def record(**fields: DTypeLike) -> np.dtype:
    """A structured dtype whose arrays and sub-records each start on a cache line."""
    formats, offsets, end = [np.dtype(field) for field in fields.values()], [], 0
    for kind in formats:
        alignment = _CACHE_LINE if kind.shape or kind.names else kind.itemsize
        offsets.append(_rounded_up(end, alignment))
        end = offsets[-1] + kind.itemsize
    layout = {"names": list(fields), "formats": formats, "offsets": offsets}
    return np.dtype(layout | {"itemsize": _rounded_up(end, _CACHE_LINE)}, align=True)  # type: ignore[call-overload]


def _untouched(count: int, dtype: np.dtype) -> np.ndarray:
    """Zeroed memory that costs nothing until it is touched, and is private after a fork."""
    pages = mmap.mmap(-1, max(1, count * dtype.itemsize), access=mmap.ACCESS_COPY)
    return np.frombuffer(pages, dtype, count)


def scratch(dtype: np.dtype, threads: int) -> np.ndarray:
    """At least `threads` records that belong to the calling Python thread."""
    owned: dict = vars(_owned)
    records = owned.get(dtype)
    if records is None or len(records) < threads:
        records = owned[dtype] = _untouched(threads, dtype)
    return records


def aligned_zeros(shape: tuple[int, ...], dtype: np.dtype) -> np.ndarray:
    """Zeros that start on a cache line, so that no vector load straddles two."""
    size = math.prod(shape) * dtype.itemsize
    memory = np.zeros(size + _CACHE_LINE, np.uint8)
    start = -memory.ctypes.data % _CACHE_LINE
    return memory[start : start + size].view(dtype).reshape(shape)


def frozen(array: np.ndarray, dtype: DTypeLike | None = None) -> np.ndarray:
    """A C-ordered, read-only view, so that one compiled loop serves every kind of input.

    By default float32 stays as it is, and anything else becomes float64.
    """
    if dtype is None:
        dtype = np.float32 if array.dtype == np.float32 else np.float64
    view = np.ascontiguousarray(array, dtype).view()
    view.setflags(write=False)
    return view
