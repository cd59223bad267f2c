"""The pairs that the sketches cannot rule out, found without trying all pairs of sketches."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ...runtime.blas import blas_threads
from ..comparison import Comparison
from ..side import Side
from .results import Advance
from .sketches import Landmarks, Sketches, clusters, spread_over

_LEAF = 128  # structures
_LEAVES_AT_ONCE = 8  # on the right of one product, which then stays in the cache
_LISTED_PAIRS = 1 << 17  # that gather before they are solved
_SAMPLED = 500


class _Leaves(NamedTuple):
    """Groups of close sketches, and the box around each."""

    members: list[np.ndarray]
    low: np.ndarray
    high: np.ndarray
    reaches: np.ndarray  # the largest in each

    @staticmethod
    def of(side: Side, sketches: Sketches, span: slice) -> "_Leaves":
        indices = np.arange(len(side))[span]
        members = clusters(sketches.points, indices[~side.blank[indices]], _LEAF)
        low, high = np.empty((2, len(members), sketches.points.shape[1]))
        for leaf, own in enumerate(members):
            low[leaf], high[leaf] = (
                sketches.points[own].min(axis=0),
                sketches.points[own].max(axis=0),
            )
        return _Leaves(
            members, low, high, np.array([sketches.reaches[own].max() for own in members])
        )


class Sieve:
    """Lets through every pair whose kernel could be at least `least`."""

    def __init__(self, comparison: Comparison, least: float) -> None:
        self._comparison, self._least = comparison, least
        with blas_threads(1):
            landmarks = Landmarks(comparison.sides)
            self._left = landmarks.sketches(comparison.left)
            self._right = (
                self._left if comparison.symmetric else landmarks.sketches(comparison.right)
            )
            first, second = (spread_over(size, _SAMPLED) for size in comparison.shape)
            passing = self._passing(first, second)
        if comparison.symmetric:
            np.fill_diagonal(passing, False)
        self.share_left = float(passing.mean())
        """An estimate, from a sample."""

    def _passing(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        # The bound is x·y + (reach − |x|²/2) + (reach − |y|²/2), so it takes one product.
        xs, ys = self._left.points[first].astype(float), self._right.points[second].astype(float)
        ours = self._left.reaches[first] - np.einsum("ij,ij->i", xs, xs) / 2
        theirs = self._right.reaches[second] - np.einsum("ij,ij->i", ys, ys) / 2
        products = (
            np.column_stack([xs, ours - self._least]) @ np.column_stack([ys, np.ones(len(ys))]).T
        )
        return products >= -theirs

    def _of_leaf(self, left: _Leaves, leaf: int, right: _Leaves) -> Iterator[np.ndarray]:
        gaps = np.maximum(right.low - left.high[leaf], left.low[leaf] - right.high).clip(0)
        bounds = left.reaches[leaf] + right.reaches - np.einsum("ij,ij->i", gaps, gaps) / 2
        near, first = np.flatnonzero(bounds >= self._least), left.members[leaf]
        if left is right:
            near = near[near > leaf]
            yield first[np.array(np.nonzero(np.triu(self._passing(first, first), 1)))]
        for at in range(0, len(near), _LEAVES_AT_ONCE):
            second = np.concatenate(
                [right.members[each] for each in near[at : at + _LEAVES_AT_ONCE]]
            )
            i, j = np.divmod(np.flatnonzero(self._passing(first, second)), len(second))
            yield np.stack([first[i], second[j]])

    def candidates(self, rows: slice, columns: slice, advance: Advance) -> Iterator[np.ndarray]:
        """(2, pairs) arrays for a region of the matrix. A pair within X comes once, either way."""
        comparison = self._comparison
        left = right = _Leaves.of(comparison.left, self._left, rows)
        if not comparison.symmetric or rows != columns:
            right = _Leaves.of(comparison.right, self._right, columns)
        waiting, count, partners = [], 0, sum(map(len, right.members))
        for leaf, members in enumerate(left.members):
            with blas_threads(1):  # products this small are no quicker on more threads
                found = list(self._of_leaf(left, leaf, right))
            waiting += found
            count += sum(pairs.shape[1] for pairs in found)
            if count >= _LISTED_PAIRS:
                yield np.concatenate(waiting, axis=1)
                waiting, count = [], 0
            if advance:
                advance(len(members) * partners)
            if left is right:
                partners -= len(members)
        if count:
            yield np.concatenate(waiting, axis=1)
