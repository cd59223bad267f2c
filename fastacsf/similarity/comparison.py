"""Compares two collections a batch at a time, so that memory beyond the result stays bounded."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from itertools import product
from typing import TYPE_CHECKING

import numpy as np

from ..errors import InputError
from ..runtime.blas import blas_threads
from ..runtime.threads import resolve_threads
from .setup import Setup
from .side import Batch, Side
from .solvers import Uniform
from .sources import Collection, Environments, Source, source_of
from .species import Species

if TYPE_CHECKING:
    from .kernels import Kernel

ALL = slice(None)
_HELD_BATCHES = 2  # on the left of listed pairs. The more, the less often the right is read again


def _check_comparable(sources: dict[str, Source]) -> None:
    filled = {name: rows for name, rows in sources.items() if len(rows.offsets) > 1}
    if len(filled) < 2:
        return
    (one, left), (other, right) = filled.items()
    if left.n_features != right.n_features:
        raise InputError(
            f"{one} has {left.n_features} features in a row, but {other} has {right.n_features}"
        )
    if None not in (left.meaning, right.meaning) and left.meaning != right.meaning:
        raise InputError(
            f"{one} (from {left.ids[0]}) and {other} (from {right.ids[0]}) were made with "
            "different descriptors, or pooled or standardised differently"
        )


def _species(kernel: Kernel, sources: dict[str, Source]) -> Species:
    by_center = any(rows.depends_on_center for rows in sources.values())
    if kernel.match_species is False and not by_center:
        return Species.ignored()
    for name, rows in sources.items():
        if rows.numbers is None and len(rows.offsets) > 1:
            cause = "a descriptor that depends on the centre" if by_center else "match_species"
            raise InputError(
                f"{cause} needs the atomic numbers of {name}: pass rows that have them"
            )
    numbers = [
        np.zeros(0, int) if rows.numbers is None else rows.numbers for rows in sources.values()
    ]
    table = {} if isinstance(kernel.match_species, bool) else kernel.match_species
    species = Species.matched(numbers, table)
    if by_center:
        species.check_unmixed()
    return species


class Comparison:
    """X against Y, or against itself if Y is None."""

    def __init__(
        self,
        kernel: Kernel,
        X: Collection,
        Y: Collection | None,
        threads: int | None,
        names: Sequence[str] = ("X", "Y"),
    ) -> None:
        from .kernels import Kernel  # which imports this module

        if not isinstance(kernel, Kernel):
            raise InputError(f"give a kernel first, such as REMatchKernel(), not {kernel!r}")
        self.kernel, self.symmetric = kernel, Y is None
        given = [X] if Y is None else [X, Y]
        sources = {name: source_of(each, name) for name, each in zip(names, given, strict=False)}
        _check_comparable(sources)
        # A single atom can be coupled in only one way.
        atomic = any(isinstance(rows, Environments) for rows in sources.values())
        self.setup = Setup(
            metric=kernel.local_metric,
            solver=Uniform() if atomic else kernel.solver,
            species=_species(kernel, sources),
            dtype=np.dtype(kernel.dtype),
            normalize=kernel.normalize,
            summed=kernel.summed,
            threads=resolve_threads(threads),
        )
        sides = [Side(self.setup, rows, name) for name, rows in sources.items()]
        self.left, self.right = self.sides = sides[0], sides[-1]
        self.shape = len(self.left), len(self.right)
        self._current: tuple[slice, Batch] | None = None

    def grid(self, rows: slice = ALL, columns: slice = ALL) -> Iterator[tuple[slice, slice]]:
        """The pairs of batches: of a symmetric matrix, only those on and above the diagonal."""
        pairs = product(self.left.spans(rows), self.right.spans(columns))
        return ((a, b) for a, b in pairs if not self.symmetric or b.start >= a.start)

    def batches(self, a: slice, b: slice) -> tuple[Batch, Batch]:
        current = self._current
        if current is None or current[0] != a:
            current = self._current = a, self.left.batch(a)
        if self.symmetric and a == b:
            return current[1], current[1]
        # Fresh memory is slow to get, so a batch that is not needed again makes room for the next.
        return current[1], self.right.batch(b, again=a.stop < len(self.left))

    def between(self, a: slice, b: slice) -> np.ndarray:
        """The kernel of X[a] against Y[b]."""
        return kernel_of(*self.batches(a, b))

    def matrix(self) -> np.ndarray:
        grid = list(self.grid())
        if len(grid) == 1:
            return self.between(*grid[0])
        result, threads = np.empty(self.shape, self.setup.dtype), self.setup.threads

        def fill(spans: tuple[slice, slice]) -> None:
            a, b = spans
            result[a, b] = values = self.between(a, b)
            if self.symmetric and a != b:
                result[b, a] = values.T

        if not self.setup.by_means or not 1 < threads <= len(grid) / 2:
            for spans in grid:
                fill(spans)
            return result
        # A product of means is so quick that the work around it must be shared out too.
        self.left.setup = self.right.setup = replace(self.setup, threads=1)
        with blas_threads(1), ThreadPoolExecutor(threads) as pool:
            list(pool.map(fill, grid))
        return result

    def pairs(self, first: np.ndarray, second: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The kernel and the squared distance of each X[first] and Y[second], as in the matrix.

        Each structure is read once for every few batches of X in which it has a partner.
        """
        values, squares = np.empty(len(first)), np.empty(len(first))
        for left, ours, i in batches_of(self.left, first, _HELD_BATCHES):
            for right, theirs, j in batches_of(self.right, second[ours], 1):
                # The last bits depend on which structure gives the rows of C.
                turned = self.symmetric & (left.indices[i[theirs]] > right.indices[j])
                for some, one, other, listed in (
                    (~turned, left, right, (i[theirs][~turned], j[~turned])),
                    (turned, right, left, (j[turned], i[theirs][turned])),
                ):
                    places = ours[theirs[some]]
                    values[places] = found = one.pairs(other, *listed)
                    squares[places] = one.squared_distances(other, found, listed)
        return values, squares


def batches_of(
    side: Side, wanted: np.ndarray, factor: int
) -> Iterator[tuple[Batch, np.ndarray, np.ndarray]]:
    """Batches that cover a list with repeats. Each comes with the places in the list that it
    covers, and with their places in the batch."""
    order = np.argsort(wanted, kind="stable")
    distinct, counts = np.unique(wanted, return_counts=True)
    cuts = np.append(0, counts.cumsum())
    for span in side.cut(distinct, factor):
        within = np.repeat(np.arange(span.stop - span.start), counts[span])
        yield side.take(distinct[span]), order[cuts[span.start] : cuts[span.stop]], within


def kernel_of(left: Batch, right: Batch) -> np.ndarray:
    """Of a batch with itself, the matrix is exactly symmetric."""
    values = left.against(right, upper=left is right)
    if left is right:
        _mirror(values)
        if left.side.setup.normalize:
            np.fill_diagonal(values, 1)
    return values


def _mirror(square: np.ndarray, band: int = 64) -> None:
    """Copy the upper triangle to the lower, in bands that stay in the cache."""
    below = np.tri(band, k=-1, dtype=bool)
    for start in range(0, len(square), band):
        rows = slice(start, start + band)
        square[rows, :start] = square[:start, rows].T
        corner = square[rows, rows]
        np.copyto(corner, corner.T.copy(), where=below[: len(corner), : len(corner)])
