"""A vector for each structure, whose distances follow the kernel's closely.

Transport is linearised as in Wang, Slepčev, Basu, Ozolek and Rohde, "A linear optimal
transportation framework for quantifying and visualizing variations in sets of images" (2013). Each
structure's atoms are moved onto the same reference points. Its vector lists the mean atom that
arrives at each, times the root of that reference's weight.
"""

import numpy as np

from ..side import Side
from .sketches import Atoms, Landmarks, half_squared_gaps, principal_axes, spread_over

_REFERENCES = 32
_COMPONENTS = 256
_BLUR = 0.025  # Sinkhorn's α, for atoms of unit length
_SINKHORN_STEPS = 20
_LLOYD_STEPS = 15
_SAMPLED_STRUCTURES, _SAMPLED_ROWS = 3000, 60_000
_CLUSTERED_ATOMS = 10_000
_LARGEST_EXPONENT = 30  # keeps every weight, and so every scaling, within float32


def _k_means(points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Lloyd's method. Gives the centres, and the share of the points that each has."""
    centres = points[spread_over(len(points), _REFERENCES)]
    for _ in range(_LLOYD_STEPS):
        nearest = half_squared_gaps(points, centres).argmin(axis=1)
        members = np.equal.outer(np.unique(nearest), nearest)
        centres = members @ points / members.sum(axis=1, keepdims=True)
    return centres, members.mean(axis=1)


class Embedding:
    """Fitted to a sample of one side. Its vectors have `width` components."""

    def __init__(self, side: Side) -> None:
        self._landmarks, self._transported = Landmarks([side]), not side.setup.uniform
        count = min(_SAMPLED_STRUCTURES, 1 + int(_SAMPLED_ROWS / side.sizes.mean()))
        batches = list(self._landmarks.atoms(side, spread_over(len(side), count)))
        if self._transported:
            points = np.concatenate([self._coordinates(atoms) for atoms in batches])
            points = points[spread_over(len(points), _CLUSTERED_ATOMS)].astype(float)
            self._references, self._weights = _k_means(points)
            self._blur = _BLUR * (2 * np.concatenate([a.reaches for a in batches]).mean() or 1)
        vectors = np.concatenate([self._unreduced(atoms) for atoms in batches])
        self._centre = vectors.mean(axis=0)
        # A small sample spans too few directions to stand for the rest.
        enough = len(vectors) >= min(4 * _COMPONENTS, len(side))
        self._axes = principal_axes(vectors, _COMPONENTS) if enough else None
        self.width = self._reduced(vectors[:1]).shape[1]

    def _coordinates(self, atoms: Atoms) -> np.ndarray:
        scales = np.repeat(atoms.scales, np.diff(atoms.offsets))[:, None]
        return (atoms.similarities @ self._landmarks.projection * scales).astype(np.float32)

    def _unreduced(self, atoms: Atoms) -> np.ndarray:
        if not self._transported:
            return atoms.means() @ self._landmarks.whitening
        points, sizes = self._coordinates(atoms), np.diff(atoms.offsets)
        costs = half_squared_gaps(points, self._references) / self._blur
        costs -= costs.min(axis=1, keepdims=True)
        weights = np.exp(-costs.clip(max=_LARGEST_EXPONENT).astype(np.float32))
        out = np.empty((len(sizes), *self._references.shape), np.float32)
        for size in np.unique(sizes):
            some = np.flatnonzero(sizes == size)
            rows = atoms.offsets[some, None] + np.arange(size)
            out[some] = self._arrivals(weights[rows]).transpose(0, 2, 1) @ points[rows]
        out *= np.sqrt(self._weights)[:, None]
        return out.reshape(len(sizes), -1)

    def _arrivals(self, weights: np.ndarray) -> np.ndarray:
        """Sinkhorn on a stack of (atoms, references) weights. Each resulting column sums to 1."""
        wanted = self._weights.astype(np.float32)
        u = np.ones((len(weights), 1, weights.shape[1]), np.float32)
        for _ in range(_SINKHORN_STEPS):
            v = wanted / (u @ weights)
            u = 1 / (v @ weights.transpose(0, 2, 1))
            u /= u.max(axis=2, keepdims=True)
        return weights * u.transpose(0, 2, 1) / (u @ weights)

    def _reduced(self, vectors: np.ndarray) -> np.ndarray:
        centred = vectors - self._centre
        return (centred if self._axes is None else centred @ self._axes).astype(np.float32)

    def vectors(self, side: Side, indices: np.ndarray) -> np.ndarray:
        batches = self._landmarks.atoms(side, indices)
        return np.concatenate([self._reduced(self._unreduced(atoms)) for atoms in batches])
