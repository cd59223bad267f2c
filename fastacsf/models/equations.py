"""Least squares: one weighted equation for each label, and the sums that solve them.

An equation is the whitened basis functions' values or slopes, with the label in its last column.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.linalg import cho_solve

from ..data import ragged
from ..data.blocks import BlockMatrix
from ..data.structures import Structures
from ..readers.front import rebatched
from ..runtime.blas import blas_threads
from .algebra import add_gram, factorize, on_threads, transform_rows
from .basis import Atoms, Basis
from .slopes import TILE, Lines, add_slopes
from .targets import Targets, volumes

_EQUATIONS_TOGETHER = 4096  # enough for BLAS to run at its peak
_ATOMS_WITH_SLOPES = 128  # whose Jacobian stays in the cache


def summed_energies(element_energies: np.ndarray, batch: Structures) -> np.ndarray:
    """Each structure's sum of a table that is indexed by atomic number."""
    owners = np.repeat(np.arange(len(batch)), batch.sizes)
    return np.bincount(owners, element_energies[batch.numbers], len(batch)).astype(float)


class _Layout(NamedTuple):
    """A batch's equations. The first three fields give where each label's begin, or −1."""

    energy: np.ndarray
    forces: np.ndarray
    stress: np.ndarray
    labels: np.ndarray
    weights: np.ndarray
    batch: Structures


def _slope_lines(
    layout: _Layout, atoms: Atoms, cuts: np.ndarray, moved: np.ndarray
) -> tuple[Lines, Lines]:
    """These atoms' lines by the positions and by the strain, where those have a label."""
    entries, own_cuts = ragged.rows_of(cuts, atoms.indices)
    centers = np.repeat(np.arange(len(atoms.indices)), np.diff(own_cuts))
    targets = layout.forces[layout.batch.offsets[atoms.owners[centers]] + moved[entries]]
    known = targets >= 0
    entries = ragged.indices(entries)[known]
    by_position = Lines(entries, np.zeros_like(entries), centers[known], targets[known])

    centers = np.flatnonzero(layout.stress[atoms.owners] >= 0).repeat(3)
    first = np.arange(len(centers)) % 3 * 3
    targets = layout.stress[atoms.owners[centers]] + first
    return by_position, Lines(atoms.indices[centers], first, centers, targets)


@dataclass(eq=False)
class Problem:
    """All that the equations of any structure depend on."""

    basis: Basis
    targets: Targets
    element_energies: np.ndarray

    def _layout(self, batch: Structures) -> _Layout:
        targets = self.targets
        energy, forces, stress = targets.read(batch)
        sum_weights = targets.sum_weights(batch)[:, None]
        excess = energy * targets.divisors(batch) - summed_energies(self.element_energies, batch)
        virials = stress.reshape(-1, 9) * volumes(batch)[:, None]
        starts, labels, weights, count = [], [], [], 0
        for values, weight in (
            (excess[:, None], sum_weights),
            (-forces, targets.force_weight),
            (virials, targets.stress_weight * sum_weights),
        ):
            known = np.isfinite(values)
            used = known.any(axis=1)
            starts.append(np.where(used, count + (np.cumsum(used) - 1) * values.shape[1], -1))
            labels.append(np.nan_to_num(values[used]).ravel())
            weights.append((known * weight)[used].ravel())
            count += len(labels[-1])
        return _Layout._make([*starts, np.concatenate(labels), np.concatenate(weights), batch])

    def _fill(self, job: tuple[_Layout, np.ndarray], threads: int) -> None:
        layout, out = job
        out[:] = 0
        strain, jacobian = bool((layout.stress >= 0).any()), None
        if strain or (layout.forces >= 0).any():
            jacobian = self.basis.acsf.jacobian(
                layout.batch, strain=strain, threads=threads, sparse=True
            )
        for atoms in self.basis.compare(layout.batch, threads):
            structures, sums = atoms.summed(atoms.values)
            equations = layout.energy[structures]
            out[equations[equations >= 0], atoms.span] += sums[equations >= 0]
            if jacobian is None:
                continue
            basis, kernel = atoms.basis, atoms.basis.kernel
            functions = basis.columns, basis.tiles, kernel.gains(atoms.values)
            decayed = kernel.decay * atoms.centered
            all_lines = _slope_lines(layout, atoms, jacobian.entry_offsets, jacobian.atoms)
            for matrix, lines in zip((jacobian.values, jacobian.strain), all_lines, strict=True):
                if isinstance(matrix, BlockMatrix):
                    add_slopes(matrix, lines, decayed, *functions, out, atoms.span.start)
        out[:, len(self.basis)] = layout.labels
        out *= layout.weights[:, None]

    def _gathered(self, batches: Iterable[Structures], threads: int) -> Iterator[list[_Layout]]:
        """Small batches, in lists that have enough equations and keep all threads busy."""
        atoms = self.basis.batch_atoms
        if self.targets.has_slopes:
            atoms = min(atoms, _ATOMS_WITH_SLOPES)
        waiting, count = [], 0
        for layout in map(self._layout, rebatched(batches, atoms)):
            if len(layout.labels):
                waiting.append(layout)
                count += len(layout.labels)
                if count >= _EQUATIONS_TOGETHER and len(waiting) % threads == 0:
                    yield waiting
                    waiting, count = [], 0
        if waiting:
            yield waiting

    def equations(self, batches: Iterable[Structures], threads: int) -> Iterator[np.ndarray]:
        """Some thousands at a time. Each array is overwritten by the next."""
        width = len(self.basis) + 1
        space = np.empty((0, width + TILE))
        for layouts in self._gathered(batches, threads):
            cuts = ragged.offsets_from([len(layout.labels) for layout in layouts])
            if cuts[-1] > len(space):
                space = np.empty((cuts[-1] * 5 // 4, width + TILE))
            used = space[: cuts[-1]]
            jobs = list(zip(layouts, np.split(used, cuts[1:-1]), strict=True))
            on_threads(self._fill, jobs, threads)
            with blas_threads(threads):
                for element, span in self.basis.spans():
                    transform_rows(used[:, span], element.whitener)
            yield used[:, :width]

    def all_equations(self, batch: Structures, threads: int) -> np.ndarray:
        count = len(self._layout(batch).labels)
        result, done = np.empty((count, len(self.basis) + 1)), 0
        for equations in self.equations([batch], threads):
            result[done : done + len(equations)] = equations
            done += len(equations)
        return result

    def sums(self, batches: Iterable[Structures], threads: int) -> "Sums":
        sums = Sums(len(self.basis))
        with blas_threads(threads):
            for equations in self.equations(batches, threads):
                sums.add(equations)
        return sums


class Solution(NamedTuple):
    weights: np.ndarray  # of the whitened functions
    factor: np.ndarray  # Cholesky's, of the regularised sums; only its lower triangle is set


class Sums:
    """The normal equations: the lower triangle of [Φ y]ᵀ[Φ y]. Those of disjoint data add up."""

    def __init__(self, functions: int) -> None:
        self.gram = np.zeros((functions + 1, functions + 1), order="F")
        self.count = 0

    def add(self, equations: np.ndarray) -> None:
        add_gram(self.gram, equations)
        self.count += len(equations)

    @property
    def least_regularization(self) -> float:
        """What safely outweighs the rounding errors of the sums."""
        return 4 * np.finfo(float).eps * max(float(self.gram.diagonal()[:-1].sum()), 1.0)

    def solve(self, regularization: float) -> Solution | None:
        """None if rounding errors in the sums outweigh the regularisation."""
        matrix = self.gram[:-1, :-1].copy(order="F")
        matrix[np.diag_indices(len(matrix))] += regularization
        if not factorize(matrix):
            return None
        return Solution(cho_solve((matrix, True), self.gram[-1, :-1], check_finite=False), matrix)

    def prior_variance(self, weights: np.ndarray, regularization: float) -> float:
        """The variance of an atom's energy that makes the labels most likely."""
        loss = self.gram[-1, -1] - self.gram[-1, :-1] @ weights
        return max(float(loss), 0.0) / (regularization * self.count)
