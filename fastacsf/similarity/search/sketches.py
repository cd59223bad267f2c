"""A short vector for each structure, whose distances bound the kernel. See docs/kernel-maths.md.

A positive semi-definite metric is the product φ(x)·φ(y) in some space. An atom's *coordinates* are
the orthogonal projection of φ(x) onto a few landmark atoms (the Nyström method), so they need only
similarities, and serve every metric, width and table of elements alike.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple, cast

import numpy as np

from ...data.blocks import BlockMatrix
from ..prepared import AtomRows, PackedRows, by_atom
from ..setup import Loaded
from ..side import Side

COMPONENTS = 48
_LANDMARKS = 120
_SAMPLED_STRUCTURES, _SAMPLED_ROWS = 400, 1500
_SMALLEST_PIVOT = 1e-6  # relative; it keeps the coordinates right to about 1e-10
_SKETCH_ROUNDING = 4e-7  # relative, in a bound from sketches that are stored in float32
_PRODUCT_ROUNDING = 256  # in the kernel's own sums, in units of its last place


def spread_over(count: int, most: int) -> np.ndarray:
    """A sorted sample of indices that is the same in every run."""
    return np.sort(np.random.default_rng(0).choice(count, min(count, most), replace=False))


def principal_axes(points: np.ndarray, count: int) -> np.ndarray:
    """Orthonormal columns along which the points vary most, the widest first."""
    centred = points - points.mean(axis=0)
    if len(centred) < centred.shape[1]:
        return np.linalg.svd(centred, full_matrices=False)[2][:count].T
    return np.linalg.eigh(centred.T @ centred)[1][:, ::-1][:, :count].copy()


def _pivots(gram: np.ndarray) -> list[int]:
    """Pivoted Cholesky: each landmark is the atom that those before it explain least."""
    left_over, factor = gram.diagonal().copy(), np.zeros((_LANDMARKS, len(gram)))
    chosen: list[int] = []
    while (
        len(chosen) < _LANDMARKS and left_over.max() > _SMALLEST_PIVOT * abs(gram.diagonal()).max()
    ):
        pivot = int(left_over.argmax())
        column = (gram[pivot] - factor[:, pivot] @ factor) / np.sqrt(left_over[pivot])
        factor[len(chosen)] = column
        left_over -= column**2
        chosen.append(pivot)
    return chosen


class Atoms(NamedTuple):
    """A batch's atoms, with each structure scaled as the kernel scales it."""

    similarities: np.ndarray  # (rows, landmarks)
    offsets: np.ndarray
    scales: np.ndarray  # per structure
    reaches: np.ndarray  # per structure

    def means(self) -> np.ndarray:
        sums = np.add.reduceat(self.similarities, self.offsets[:-1])
        return sums * (self.scales / np.diff(self.offsets))[:, None]


class Sketches(NamedTuple):
    """For a definite metric, K(A,B) ≤ reach(A) + reach(B) − |point(A) − point(B)|²/2."""

    points: np.ndarray
    reaches: np.ndarray


class Landmarks:
    """Chosen from a sample of the sides, which are those of one comparison."""

    def __init__(self, sides: Sequence[Side]) -> None:
        self._setup = replace(sides[0].setup, dtype=np.dtype(float))
        sides = list(dict.fromkeys(sides))
        samples = [self._sample(side, _SAMPLED_ROWS // len(sides)) for side in sides]
        matrix = BlockMatrix.concatenate([matrix for matrix, _ in samples])
        kinds = np.concatenate([kinds for _, kinds in samples])
        sample = by_atom(self._setup, Loaded(matrix, np.array([0, len(kinds)]), kinds))
        gram = np.nan_to_num(sample.local(sample), posinf=0, neginf=0)  # a batch names the fault
        chosen = np.array(_pivots(gram), int)
        self.whitening = np.zeros((1, 1))
        """From similarities to coordinates."""
        if len(chosen):
            self.whitening = np.linalg.inv(np.linalg.cholesky(gram[np.ix_(chosen, chosen)])).T
        else:  # every sampled row is zero
            chosen = np.zeros(1, int)
        rows = Loaded(matrix[chosen], np.array([0, len(chosen)]), kinds[chosen])
        self._landmarks = by_atom(self._setup, rows)
        coordinates = gram[:, chosen] @ self.whitening
        self.projection = self.whitening @ principal_axes(coordinates, COMPONENTS)
        """From similarities to the `COMPONENTS` coordinates that vary most."""

    @staticmethod
    def _sample(side: Side, rows: int) -> tuple[BlockMatrix, np.ndarray]:
        indices = spread_over(len(side), max(_SAMPLED_STRUCTURES, rows // side.sizes.max()))
        share = min(1.0, rows / side.sizes[indices].sum())
        matrices, kinds = [], []
        for span in side.cut(indices):
            loaded = side.load(indices[span])
            some = spread_over(len(loaded.kinds), 1 + int(share * len(loaded.kinds)))
            matrices.append(loaded.matrix[some])
            kinds.append(loaded.kinds[some])
        return BlockMatrix.concatenate(matrices), np.concatenate(kinds)

    def atoms(self, side: Side, indices: np.ndarray) -> Iterator[Atoms]:
        """Of these structures, a batch at a time."""
        setup = side.setup
        slack = _SKETCH_ROUNDING + _PRODUCT_ROUNDING * float(np.finfo(setup.dtype).eps)
        for span in side.cut(indices):
            rows = side.load(indices[span])
            batch, sizes = side.prepare(indices[span], rows), np.diff(rows.offsets)
            reusable = isinstance(batch.prepared, PackedRows) and setup.dtype == float
            atoms = cast(AtomRows, batch.prepared) if reusable else by_atom(self._setup, rows)
            weights = sizes if setup.summed else np.ones(len(sizes))
            scales = weights * batch.scales if setup.normalize else weights
            # The mean of |φ|² bounds any coupling. For the average, |mean φ|² is exact.
            squares = np.add.reduceat(atoms.with_themselves(), rows.offsets[:-1]) / sizes
            bound = batch.selves / weights**2 if setup.uniform else squares
            reaches = scales**2 * (bound + slack * squares + setup.solver.tolerance) / 2
            yield Atoms(atoms.local(self._landmarks), rows.offsets, scales, reaches)

    def sketches(self, side: Side) -> Sketches:
        points = np.empty((len(side), self.projection.shape[1]), np.float32)
        reaches, done = np.empty(len(side)), 0
        for atoms in self.atoms(side, np.arange(len(side))):
            span = slice(done, done + len(atoms.scales))
            points[span], reaches[span] = atoms.means() @ self.projection, atoms.reaches
            done = span.stop
        return Sketches(points, reaches)


def half_squared_gaps(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """|x − y|²/2 for each x and y, in float64."""
    left, right = left.astype(float, copy=False), right.astype(float, copy=False)
    gaps = left @ -right.T
    gaps += np.einsum("ij,ij->i", left, left)[:, None] / 2
    gaps += np.einsum("ij,ij->i", right, right) / 2
    return gaps


def clusters(points: np.ndarray, indices: np.ndarray, size: int) -> list[np.ndarray]:
    """Groups of at most `size` of these points that lie close together: a k-d tree's leaves."""
    if len(indices) <= size:
        return [indices] if len(indices) else []
    axis = points[indices[:: 1 + len(indices) // 256]].var(axis=0).argmax()
    half = len(indices) // 2
    order = indices[np.argpartition(points[indices, axis], half)]
    return clusters(points, order[:half], size) + clusters(points, order[half:], size)
