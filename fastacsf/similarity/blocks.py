"""A block of structures made ready for one kind of metric, and its kernel against another block."""

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np

from ..data.features import Features
from ..data.ragged import owner_of, spans
from ..errors import InputError
from ..runtime.threads import resolve_threads
from .metrics import metric_of
from .product import Products, pack
from .tiles import Given, match

_VALUES_PER_THREAD = 1 << 17
_CALLABLE_ROWS = 1024


class RowError(Exception):
    """Carries the structure and atom of a row that is not finite."""


def _check_rows(squares: np.ndarray, offsets: np.ndarray) -> None:
    for row in np.flatnonzero(~np.isfinite(squares)):
        structure = owner_of(offsets, row)
        raise RowError(int(structure), int(row - offsets[structure]))


def _squares(features: Features) -> np.ndarray:
    squares = np.einsum("ij,ij->i", features.values, features.values, dtype=float)
    _check_rows(squares, features.offsets)
    return squares


class PackedBlock:
    """For the built-in metrics."""

    def __init__(self, kernel: Any, features: Features, threads: int | None) -> None:
        self.kernel, self.offsets = kernel, features.offsets
        numbers = features.numbers if kernel.match_species else 0
        threads = resolve_threads(threads, features.values.size // _VALUES_PER_THREAD)
        unit_length = kernel.metric == "cosine"
        self.packed = pack(features.values, numbers, unit_length, kernel.dtype, threads)
        _check_rows(self.packed.squares, self.offsets)
        self.gamma = 1 / features.n_features if kernel.gamma is None else kernel.gamma
        self.rounding = self.gamma * self.packed.squares.max() * np.finfo(kernel.dtype).eps

    def similarities(self, other: "PackedBlock") -> Products:
        kernel, cancels = self.kernel, max(self.rounding, other.rounding) > 1e-10
        metric = metric_of(kernel.metric, self.gamma, kernel.coef0, kernel.degree, cancels)
        return Products(metric, self.packed, other.packed)

    def against(self, other: Any, pairs: str, threads: int | None) -> np.ndarray:
        source = self.similarities(other)
        return match(source, self.kernel.solver, self.offsets, other.offsets, pairs, threads)[0]


class MeanBlock:
    """For the average of a linear metric, which is the product of the mean rows."""

    def __init__(self, kernel: Any, features: Features, threads: int | None) -> None:
        from scipy.sparse import csr_array

        squares, sizes = _squares(features), np.diff(features.offsets)
        weights = shares = np.repeat(1 / sizes, sizes)
        if kernel.metric == "cosine":
            weights = shares / np.sqrt(np.where(squares > 0, squares, 1))
        species: Any = features.numbers if kernel.match_species else np.zeros(len(squares), int)
        values, shape = features.values.astype(float, copy=False), (len(sizes), len(squares))
        self.means = {}
        for number in np.unique(species):
            rows = np.flatnonzero(species == number)
            cuts = np.searchsorted(rows, features.offsets)
            means = csr_array((weights[rows], rows, cuts), shape) @ values
            # As in a packed block, an extra column stands for the all-zero rows of a cosine.
            blank = csr_array((shares[rows], rows, cuts), shape) @ (squares == 0)
            extended = np.column_stack([means, blank * (kernel.metric == "cosine")])
            self.means[number] = extended.astype(kernel.dtype)
        self.count = len(sizes)

    def against(self, other: Any, pairs: str, threads: int | None) -> np.ndarray:
        if pairs == "diagonal":
            squares = [np.einsum("ij,ij->i", m, m, dtype=float) for m in self.means.values()]
            return np.sum(squares, axis=0)[:, None]
        with blas_threads(resolve_threads(threads)):
            products = (
                means @ other.means[z].T for z, means in self.means.items() if z in other.means
            )
            total = next(products, np.zeros((self.count, other.count)))
            for product in products:
                total += product
        return total


@cache
def _blas() -> Any:
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas")


def blas_threads(count: int) -> Any:
    return _blas().limit(limits=count)


def _on_matrices(metric: Callable[..., Any], sample: np.ndarray) -> Callable[..., Any]:
    """A metric may take two matrices, or two single rows as in scikit-learn and DScribe."""
    try:
        if np.shape(metric(np.tile(sample, (2, 1)), np.tile(sample, (3, 1)))) == (2, 3):
            return metric
    except (ValueError, TypeError, IndexError):
        pass
    return lambda xs, ys: [[metric(x, y) for y in ys] for x in xs]


class CallableBlock:
    """For a metric that is the user's own function."""

    def __init__(self, kernel: Any, features: Features, threads: int | None) -> None:
        _squares(features)
        self.kernel, self.features, self.offsets = kernel, features, features.offsets
        self.metric = _on_matrices(kernel.metric, features.values[0].astype(float))

    def _given(self, left: Features, right: Features) -> Given:
        matrix = np.asarray(
            self.metric(left.values.astype(float), right.values.astype(float)), float
        )
        if matrix.shape != (len(left.values), len(right.values)):
            raise InputError("a metric must give one number for each pair of rows")
        if self.kernel.match_species:
            matrix = matrix * np.equal.outer(left.numbers, right.numbers)  # type: ignore[arg-type]
        return Given.of(matrix)

    def against(self, other: Any, pairs: str, threads: int | None) -> np.ndarray:
        def solve(a: slice, b: slice) -> np.ndarray:
            left, right = self.features[a], other.features[b]
            given = self._given(left, right)
            return match(given, self.kernel.solver, left.offsets, right.offsets, "all", threads)[0]

        if pairs == "diagonal":
            return np.concatenate([solve(one, one) for one in spans(self.offsets, 0)])
        out = np.zeros((len(self.features), len(other.features)))
        for a in spans(self.offsets, _CALLABLE_ROWS):
            for b in spans(other.offsets, _CALLABLE_ROWS, a.start if pairs == "upper" else 0):
                out[a, b] = solve(a, b)
        return out
