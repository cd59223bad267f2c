"""The rows and their derivatives on the host, by the positions and the cell vectors.

Autograd varies the cell vectors with the atoms held still. The engine varies a strain, which
carries the atoms along. With the positions x, the periodic vectors L, and the gradients G and H by
them, the engine's virial is W = xᵀG + LᵀH. All conversions here follow from that.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..acsf.descriptor import ACSF
from ..data.structures import Structures

Pair = tuple[np.ndarray, np.ndarray]
"""One array shaped like the positions, and one like the cells."""


@dataclass
class Evaluation:
    """One descriptor at one geometry. Without `by_cells`, a gradient's second half is zero."""

    acsf: ACSF
    structures: Structures
    centers: np.ndarray | None
    threads: int

    def rows(self) -> np.ndarray:
        engine = self.acsf.engine
        return engine.compute(engine.walk(self.structures, self.centers, self.threads))

    def jvp(self, moves: np.ndarray, cell_moves: np.ndarray) -> np.ndarray:
        motion = self._as_strain(moves, cell_moves)
        return self.acsf.jvp(self.structures, *motion, threads=self.threads, centers=self.centers)

    def vjp(self, cotangent: np.ndarray, by_cells: bool) -> Pair:
        gradient, virial = self.acsf.vjp(
            self.structures, cotangent, threads=self.threads, centers=self.centers
        )
        if not by_cells:
            return gradient, np.zeros_like(virial)
        # LᵀH = W − xᵀG
        return gradient, self._dual.mT @ (virial - self._moments(self._positions, gradient))

    def hvp(
        self, cotangent: np.ndarray, moves: np.ndarray, cell_moves: np.ndarray, by_cells: bool
    ) -> Pair:
        motion = self._as_strain(moves, cell_moves)
        change, virial_change = self.acsf.hvp(
            self.structures, cotangent, *motion, threads=self.threads, centers=self.centers
        )
        if not by_cells:
            return change, np.zeros_like(virial_change)
        # Lᵀ dH = dW − xᵀ dG − dxᵀ G − dLᵀ H
        gradient, cell_gradient = self.vjp(cotangent, by_cells=True)
        of_atoms = self._moments(self._positions, change) + self._moments(moves, gradient)
        of_cells = self._periodic(cell_moves).mT @ cell_gradient
        return change, self._dual.mT @ (virial_change - of_atoms - of_cells)

    def _as_strain(
        self, moves: np.ndarray, cell_moves: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray | None]:
        """The strain that moves the cell vectors so, and what is left of the atoms' motion."""
        if not cell_moves.any():
            return moves, None
        strain = self._dual @ self._periodic(cell_moves)
        each = strain.repeat(self.structures.sizes, axis=0)
        return moves - np.einsum("ia,iab->ib", self._positions, each), strain

    @property
    def _positions(self) -> np.ndarray:
        return self.structures.positions

    def _periodic(self, vectors: np.ndarray) -> np.ndarray:
        return np.where(self.structures.pbc[:, :, None], vectors, 0.0)

    @cached_property
    def _dual(self) -> np.ndarray:
        """The inverse of L, as far as a structure is periodic."""
        return np.linalg.pinv(self._periodic(self.structures.cells))

    def _moments(self, left: np.ndarray, right: np.ndarray) -> np.ndarray:
        """leftᵀ right, over the atoms of each structure."""
        products = np.einsum("ia,ib->iab", left, right, dtype=float)
        sums, filled = np.zeros(self.structures.cells.shape), self.structures.sizes > 0
        sums[filled] = np.add.reduceat(products, self.structures.offsets[:-1][filled])
        return sums
