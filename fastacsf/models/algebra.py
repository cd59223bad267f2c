"""The big products, in place, and the threads that they and the batches run on.

SciPy's Python wrappers of BLAS would copy a range of columns, so its routines are called directly.
"""

import ctypes
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

import numpy as np
from numba.extending import get_cython_function_address
from scipy.linalg import cython_blas

from ..similarity.means import blas_threads

Work = TypeVar("Work")
Result = TypeVar("Result")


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


def add_gram(gram: np.ndarray, rows: np.ndarray) -> None:
    """Add `rows.T @ rows` to the lower triangle of a float64 matrix in Fortran order."""
    _blas("dsyrk", b"L", b"N", *rows.T.shape, 1.0, rows.T, 1.0, gram)
