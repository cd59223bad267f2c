"""Limits the threads of NumPy's and SciPy's matrix products."""

from __future__ import annotations

from contextlib import AbstractContextManager
from functools import cache
from typing import TYPE_CHECKING

from .threads import resolve_threads

if TYPE_CHECKING:
    from threadpoolctl import ThreadpoolController


@cache
def _blas() -> ThreadpoolController:
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas")


def blas_threads(threads: int | None) -> AbstractContextManager[object]:
    return _blas().limit(limits=resolve_threads(threads))
