"""Diverse subsets, nearest neighbours and near-duplicates, none of which builds the full matrix.

The distance is the kernel's own, √(K(A,A) + K(B,B) − 2 K(A,B)).
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from ..errors import InputError, checked
from .comparison import Comparison
from .kernels import Kernel

MAX_DUPLICATES = 50_000_000

Advance = Callable[[int], None] | None


class Selection(NamedTuple):
    """In the order chosen. Each distance is to the nearest earlier choice."""

    indices: np.ndarray
    ids: np.ndarray
    distances: np.ndarray


class Neighbors(NamedTuple):
    """A row for each query, nearest first."""

    indices: np.ndarray
    ids: np.ndarray
    distances: np.ndarray
    similarities: np.ndarray


class Duplicates(NamedTuple):
    """A row for each pair, sorted by index."""

    indices: np.ndarray
    ids: np.ndarray
    distances: np.ndarray
    similarities: np.ndarray


def _squared_distances(
    comparison: Comparison, a: slice, b: slice, values: np.ndarray
) -> np.ndarray:
    if comparison.kernel.normalize:
        return 2 - 2 * values
    return comparison.left.selves(a)[:, None] + comparison.right.selves(b) - 2 * values


def _root(squares: np.ndarray) -> np.ndarray:
    # Best match and REMatch are not positive definite, so a square can be slightly negative.
    return np.sqrt(np.maximum(squares, 0))


def _check_count(name: str, count: Any, low: int, high: int) -> None:
    if high < low:
        raise InputError("there are too few structures to choose from")
    if not hasattr(count, "__index__") or not low <= count <= high:
        raise InputError(f"{name} must be a whole number from {low} to {high}, not {count!r}")


def farthest_points(
    kernel: Kernel,
    X: Any,
    count: int,
    start: int = 0,
    threads: int | None = None,
    advance: Advance = None,
) -> Selection:
    """Begin at `start`, and keep adding the structure that is farthest from all those chosen."""
    comparison = Comparison(kernel, X, None, threads)
    size = comparison.shape[0]
    _check_count("the number to select", count, 1, size)
    _check_count("start", start, 0, size - 1)
    nearest, chosen, squares = np.full(size, np.inf), [start], [np.inf]
    while len(chosen) < count:
        latest = slice(chosen[-1], chosen[-1] + 1)
        for span in comparison.right.spans():
            row = _squared_distances(comparison, latest, span, comparison.between(latest, span))[0]
            np.minimum(nearest[span], row, out=nearest[span])
        nearest[latest] = -np.inf
        chosen.append(int(nearest.argmax()))
        squares.append(nearest[chosen[-1]])
        if advance:
            advance(1)
    return Selection(np.array(chosen), comparison.left.rows.ids[chosen], _root(np.array(squares)))


def _keep_nearest(best: np.ndarray, first: int, squares: np.ndarray, values: np.ndarray) -> None:
    """Merge a block into `best`, which holds squared distances, similarities and indices."""
    k = min(best.shape[2], squares.shape[1])
    picks = np.argpartition(squares, k - 1, axis=1)[:, :k]
    found = [
        *(np.take_along_axis(table, picks, axis=1) for table in (squares, values)),
        picks + first,
    ]
    merged = np.concatenate([best, found], axis=2)
    order = np.lexsort((merged[2], merged[0]))[None, :, : best.shape[2]]
    best[:] = np.take_along_axis(merged, order, axis=2)


def nearest(
    kernel: Kernel,
    X: Any,
    Y: Any = None,
    k: int = 1,
    threads: int | None = None,
    advance: Advance = None,
) -> Neighbors:
    """For each structure of X, the `k` nearest in Y, or the `k` nearest others in X."""
    comparison = Comparison(kernel, X, Y, threads)
    _check_count("k", k, 1, comparison.shape[1] - comparison.symmetric)
    best = np.full((3, comparison.shape[0], k), np.inf)
    for a, b, values in comparison.blocks():
        squares = _squared_distances(comparison, a, b, values)
        if comparison.symmetric and a == b:
            np.fill_diagonal(squares, np.inf)
        elif comparison.symmetric:
            _keep_nearest(best[:, b], a.start, squares.T, values.T)
        _keep_nearest(best[:, a], b.start, squares, values)
        if advance:
            advance(values.size)
    indices = best[2].astype(np.int64)
    return Neighbors(indices, comparison.right.rows.ids[indices], _root(best[0]), best[1])


def near_duplicates(
    kernel: Kernel,
    X: Any,
    Y: Any = None,
    *,
    threshold: float,
    threads: int | None = None,
    advance: Advance = None,
) -> Duplicates:
    """Every pair whose similarity is at least `threshold`. Within X, each pair comes once."""
    checked("threshold", threshold, ndim=0)
    comparison, found, count = Comparison(kernel, X, Y, threads), [np.empty((4, 0))], 0
    for a, b, values in comparison.blocks():
        close = values >= threshold - max(
            1e-12, 64 * np.finfo(kernel.dtype).eps
        )  # so that a threshold of 1 finds exact copies
        i, j = np.nonzero(np.triu(close, 1) if comparison.symmetric and a == b else close)
        if (count := count + len(i)) > MAX_DUPLICATES:
            raise InputError(
                f"more than {MAX_DUPLICATES:,} pairs reach {threshold}; raise the threshold"
            )
        squares = _squared_distances(comparison, a, b, values)[i, j]
        found.append(np.array([i + a.start, j + b.start, squares, values[i, j]]))
        if advance:
            advance(values.size)
    table = np.concatenate(found, axis=1)
    table = table[:, np.lexsort(table[1::-1])]
    indices = table[:2].T.astype(np.int64)
    ids = [side.rows.ids[column] for side, column in zip(comparison.sides, indices.T, strict=True)]
    return Duplicates(indices, np.stack(ids, axis=1), _root(table[2]), table[3])
