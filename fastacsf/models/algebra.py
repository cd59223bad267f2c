"""The big products, in place, and the threads that they and the batches run on.

SciPy's Python wrappers of BLAS would copy a range of columns, so its routines are called directly.
"""

import ctypes
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

import numpy as np
from numba.extending import get_cython_function_address
from scipy.linalg import cython_blas, lapack

from ..runtime.blas import blas_threads

Work = TypeVar("Work")
Result = TypeVar("Result")

_PANEL = 4096
"""OpenBLAS's threaded syrk, which its Cholesky calls, crashes on a matrix of 24,000 columns."""


def on_threads(
    function: Callable[[Work, int], Result], items: Sequence[Work], threads: int
) -> list[Result]:
    """`function(item, threads)` of each item. With few items, each gets several threads."""
    workers = max(1, min(threads, len(items)))
    each = threads // workers
    with blas_threads(each):
        if workers == 1:
            return [function(item, each) for item in items]
        with ThreadPoolExecutor(workers) as pool:
            return list(pool.map(function, items, [each] * len(items)))


def _blas(name: str, *arguments: bytes | int | float | np.ndarray) -> None:
    """A matrix is passed with its leading dimension, and its columns must be contiguous."""
    pointers: list[object] = []
    for argument in arguments:
        if isinstance(argument, np.ndarray):
            leading = max(argument.strides[1] // argument.itemsize, len(argument))
            pointers += [argument.ctypes.data, ctypes.byref(ctypes.c_int(leading))]
        elif isinstance(argument, int):
            pointers.append(ctypes.byref(ctypes.c_int(argument)))
        elif isinstance(argument, float):
            pointers.append(ctypes.byref(ctypes.c_double(argument)))
        else:
            pointers.append(argument)
    address = get_cython_function_address(cython_blas.__name__, name)
    ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * len(pointers))(address)(*pointers)


def transform_rows(rows: np.ndarray, lower: np.ndarray) -> None:
    """Replace each float64 row r by `lower @ r`, for a triangle in Fortran order."""
    _blas("dtrmm", b"L", b"L", b"N", b"N", *rows.T.shape, 1.0, lower, rows.T)


def _panels(size: int) -> Iterator[tuple[slice, slice]]:
    """Each range of columns, and all that come after it."""
    for start in range(0, size, _PANEL):
        yield slice(start, start + _PANEL), slice(start + _PANEL, None)


def add_gram(gram: np.ndarray, rows: np.ndarray, sign: float = 1.0) -> None:
    """Add `sign * rows.T @ rows` to the lower triangle of a float64 matrix in Fortran order."""
    for panel, rest in _panels(len(gram)):
        own, others, below = rows.T[panel], rows.T[rest], gram[rest, panel]
        _blas("dsyrk", b"L", b"N", *own.shape, sign, own, 1.0, gram[panel, panel])
        if below.size:
            _blas("dgemm", b"N", b"T", *below.shape, len(rows), sign, others, own, 1.0, below)


def factorize(matrix: np.ndarray) -> bool:
    """Replace the lower triangle by its Cholesky factor. False if it is not positive definite."""
    for panel, rest in _panels(len(matrix)):
        corner, below = matrix[panel, panel], matrix[rest, panel]
        corner[:], failed = lapack.dpotrf(corner, lower=True, clean=False, overwrite_a=True)
        if failed:
            return False
        if below.size:
            _blas("dtrsm", b"R", b"L", b"T", b"N", *below.shape, 1.0, corner, below)
            add_gram(matrix[rest, rest], below.T, -1.0)
    return True
