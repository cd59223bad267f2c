"""Compares two collections block by block, so that memory beyond the result stays bounded."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import product
from typing import Any

import numpy as np

from ..errors import InputError
from ..runtime.threads import resolve_threads
from .blocks import MeanBlock, blas_threads
from .side import Side, failure


class Comparison:
    """X against Y, or against itself if Y is None."""

    def __init__(self, kernel: Any, X: Any, Y: Any, threads: int | None) -> None:
        self.kernel, self.threads, self.symmetric = kernel, threads, Y is None
        self.left = Side(kernel, X, "X", threads)
        self.right = self.left if Y is None else Side(kernel, Y, "Y", threads)
        self.sides = self.left, self.right
        self.shape = len(self.left), len(self.right)
        widths = [side.rows.n_features for side in self.sides]
        if widths[0] != widths[1] and all(self.shape):
            raise InputError(f"X has {widths[0]} features in a row, but Y has {widths[1]}")
        descriptors = {getattr(side.rows, "descriptor", None) for side in self.sides}
        if len(descriptors - {None}) > 1:
            paths = f"{self.left.rows.path} and {self.right.rows.path}"  # type: ignore[attr-defined]
            raise InputError(f"{paths} were made with different descriptors, or pooled differently")
        self._current: tuple[Any, Any] = None, None

    def grid(
        self, rows: slice = slice(None), columns: slice = slice(None)
    ) -> Iterator[tuple[slice, slice]]:
        """The blocks to compute: of a symmetric matrix, only those on and above the diagonal."""
        pairs = product(self.left.spans(rows), self.right.spans(columns))
        return ((a, b) for a, b in pairs if not self.symmetric or b.start >= a.start)

    def blocks(self) -> Iterator[tuple[slice, slice, np.ndarray]]:
        return ((a, b, self.between(a, b)) for a, b in self.grid())

    def matrix(self) -> np.ndarray:
        grid = list(self.grid())
        if len(grid) == 1:
            return self.between(*grid[0])
        result, threads = np.empty(self.shape, self.kernel.dtype), resolve_threads(self.threads)

        def fill(spans: tuple[slice, slice]) -> None:
            a, b = spans
            result[a, b] = values = self.between(a, b)
            if self.symmetric and a != b:
                result[b, a] = values.T

        if self.kernel.block_type is not MeanBlock or not 1 < threads <= len(grid) / 2:
            for spans in grid:
                fill(spans)
            return result
        # A product of means is so quick that the work around it must be shared out too.
        self.threads = self.left.threads = self.right.threads = 1
        with blas_threads(1), ThreadPoolExecutor(threads) as pool:
            list(pool.map(fill, grid))
        return result

    def between(self, a: slice, b: slice) -> np.ndarray:
        """The kernel of X[a] against Y[b]."""
        span, left = self._current
        if span != a:
            _, left = self._current = a, self.left.block(a)
        diagonal = self.symmetric and a == b
        right = left if diagonal else self.right.block(b)
        values = left.against(right, "upper" if diagonal else "all", self.threads)
        if not np.isfinite(values.sum()):
            for i, j in np.argwhere(~np.isfinite(values)):
                names = self.left.describe(a.start + i), self.right.describe(b.start + j)
                raise failure(values[i, j], *names)
        if self.kernel.summed:
            values *= np.multiply.outer(self.left.sizes[a], self.right.sizes[b])
        if self.kernel.normalize:
            values *= self.left.scales(a, left)[:, None]
            values *= self.right.scales(b, right)
        if diagonal:
            _mirror(values)
            if self.kernel.normalize:
                np.fill_diagonal(values, 1)
        return values.astype(self.kernel.dtype, copy=False)


def _mirror(square: np.ndarray, band: int = 64) -> None:
    """Copy the upper triangle to the lower, in bands that stay in the cache."""
    below = np.tri(band, k=-1, dtype=bool)
    for start in range(0, len(square), band):
        rows = slice(start, start + band)
        square[rows, :start] = square[:start, rows].T
        corner = square[rows, rows]
        np.copyto(corner, corner.T.copy(), where=below[: len(corner), : len(corner)])
