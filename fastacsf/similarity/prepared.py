"""Batches that keep each atom's row: packed for a compiled metric, or dense for a function."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Protocol, Self

import numpy as np

from ..data.ragged import offsets_from, rows_of, selection, spans
from ..errors import InputError
from ..runtime.scratch import frozen
from ..runtime.threads import resolve_threads
from ..simd.vectors import width_of
from .metrics import Metric, MetricFunction
from .panels import Packed, pack
from .patches import Extents, Given, Problem, match_all, match_pairs
from .product import Products, similarities
from .setup import Loaded, Setup

VALUES_PER_THREAD = 1 << 17
_FUNCTION_ROWS = 1024  # on each side of one call


@dataclass(frozen=True)
class PackedRows:
    setup: Setup
    metric: Metric
    packed: Packed
    extents: Extents
    n_features: int
    rounding: float  # of the largest |x|²

    @classmethod
    def of(
        cls, setup: Setup, metric: Metric, rows: Loaded, aligned: bool
    ) -> tuple[PackedRows, np.ndarray]:
        """Also gives each row's |x|². `aligned` starts each structure on a panel of its own, which
        makes listed pairs quicker and a matrix slower."""
        sizes, lanes = np.diff(rows.offsets), width_of(setup.dtype)
        starts = (offsets_from(sizes + -sizes % lanes) if aligned else rows.offsets)[:-1]
        places = np.arange(len(rows.matrix)) + np.repeat(starts - rows.offsets[:-1], sizes)
        threads = resolve_threads(setup.threads, len(rows.matrix.values) // VALUES_PER_THREAD)
        likeness = setup.species.likeness.astype(setup.dtype)
        packed = pack(rows.matrix, places, rows.kinds, likeness, metric.unit_rows, threads)
        extents = Extents(frozen(starts, np.int64), frozen(sizes, np.int64))
        rounding = float(packed.squares.max()) * float(np.finfo(setup.dtype).eps)
        prepared = cls(setup, metric, packed, extents, rows.matrix.shape[1], rounding)
        return prepared, packed.squares[places]

    @property
    def nbytes(self) -> int:
        return sum(array.nbytes for array in self.packed)

    def __getitem__(self, span: slice) -> PackedRows:
        return replace(self, extents=Extents(self.extents.starts[span], self.extents.sizes[span]))

    def _products(self, other: PackedRows) -> Products:
        formula = self.metric.formula(self.n_features, max(self.rounding, other.rounding))
        return Products(formula, self.packed, other.packed)

    def _problem(self, other: PackedRows) -> Problem:
        return Problem(self._products(other), self.setup.solver, self.extents, other.extents)

    def against(self, other: PackedRows, upper: bool) -> np.ndarray:
        return match_all(self._problem(other), upper, self.setup.threads)[0]

    def pairs(self, other: PackedRows, i: np.ndarray, j: np.ndarray) -> np.ndarray:
        return match_pairs(self._problem(other), i, j, self.setup.threads)

    def local(self, other: PackedRows) -> np.ndarray:
        rows, columns = (int(each.extents.sizes.sum()) for each in (self, other))
        threads = resolve_threads(self.setup.threads, rows * columns // 4096)
        return similarities(self._products(other), rows, columns, threads)

    def with_themselves(self) -> np.ndarray:
        squares = self.packed.squares[: self.extents.sizes.sum()]
        if self.metric.unit_rows:
            squares = np.sign(squares)
        return self._products(self).formula.with_itself(squares)


def _on_matrices(function: MetricFunction, row: np.ndarray) -> MetricFunction:
    """A function may take two matrices, or two single rows as in scikit-learn and DScribe."""
    try:
        if np.shape(function(np.tile(row, (2, 1)), np.tile(row, (3, 1)))) == (2, 3):
            return function
    except (ValueError, TypeError, IndexError):
        pass
    return lambda xs, ys: np.array([[function(x, y) for y in ys] for x in xs])


@dataclass(frozen=True)
class DenseRows:
    """For a metric that is the user's own function, here of two matrices."""

    setup: Setup
    function: MetricFunction
    rows: Loaded

    @classmethod
    def of(cls, setup: Setup, function: MetricFunction, rows: Loaded) -> DenseRows:
        return cls(setup, _on_matrices(function, rows.matrix[0:1].dense()[0].astype(float)), rows)

    @property
    def nbytes(self) -> int:
        return self.rows.matrix.nbytes

    def __getitem__(self, span: slice) -> DenseRows:
        rows, offsets = rows_of(self.rows.offsets, selection(span, len(self.rows.offsets) - 1))
        return replace(self, rows=Loaded(self.rows.matrix[rows], offsets, self.rows.kinds[rows]))

    def local(self, other: DenseRows) -> np.ndarray:
        xs, ys = (each.rows.matrix.dense().astype(float) for each in (self, other))
        matrix = np.asarray(self.function(xs, ys), float)
        if matrix.shape != (len(xs), len(ys)):
            raise InputError("a metric must give one number for each pair of rows")
        return matrix * self.setup.species.likeness[np.ix_(self.rows.kinds, other.rows.kinds)]

    def with_themselves(self) -> np.ndarray:
        rows = self.rows.matrix.dense().astype(float)[:, None]
        return np.array([np.asarray(self.function(row, row))[0, 0] for row in rows])

    def _solved(self, other: DenseRows) -> np.ndarray:
        extents = Extents.of(self.rows.offsets), Extents.of(other.rows.offsets)
        problem = Problem(Given.of(self.local(other)), self.setup.solver, *extents)
        return match_all(problem, False, self.setup.threads)[0]

    def against(self, other: DenseRows, upper: bool) -> np.ndarray:
        out = np.zeros((len(self.rows.offsets) - 1, len(other.rows.offsets) - 1))
        for a in spans(self.rows.offsets, _FUNCTION_ROWS):
            for b in spans(other.rows.offsets, _FUNCTION_ROWS, a.start if upper else 0):
                out[a, b] = self[a]._solved(other[b])
        return out

    def pairs(self, other: DenseRows, i: np.ndarray, j: np.ndarray) -> np.ndarray:
        listed = zip(i, j, strict=True)
        return np.array([self[a : a + 1]._solved(other[b : b + 1])[0, 0] for a, b in listed])


class AtomRows(Protocol):
    """A whole batch that is not aligned, seen one atom at a time."""

    def local(self, other: Self) -> np.ndarray:
        """The similarities of all rows to all of the other's."""

    def with_themselves(self) -> np.ndarray:
        """The similarity of each row to itself."""


def by_atom(setup: Setup, rows: Loaded) -> AtomRows:
    if callable(setup.metric):
        return DenseRows.of(setup, setup.metric, rows)
    return PackedRows.of(setup, setup.metric, rows, aligned=False)[0]
