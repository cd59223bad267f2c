"""Chooses the basis atoms by randomly pivoted Cholesky.

An atom is drawn in proportion to the part of its kernel function that the atoms before it cannot
represent. That skips duplicates, and shares the basis between elements by how varied they are.
See Chen, Epperly, Tropp and Webber, Comm. Pure Appl. Math. 78, 995 (2025).
"""

from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack, solve_triangular

from ..acsf.descriptor import ACSF
from ..data.structures import Structures
from .basis import AtomKernel, Basis, ElementBasis, squared_norms
from .survey import Survey

CANDIDATES_PER_ATOM = 4

_ROUNDS = 12
_MOST_COPIES, _SHAKE = 4, 0.02  # ångström
_REPRESENTED = 1e-10  # the residual below which an atom would add only rounding errors
_NEGLIGIBLE_COLUMN = 1e-6  # of the largest value


class Candidates(NamedTuple):
    """The atoms of one element that may be chosen, with the fields of an `ElementBasis`."""

    number: int
    columns: np.ndarray
    mean: np.ndarray
    points: np.ndarray


def _with_shaken_copies(sample: Structures, copies: int, rng: np.random.Generator) -> Structures:
    shaken = [sample.replace(positions=rng.normal(sample.positions, _SHAKE)) for _ in range(copies)]
    return Structures.concatenate([sample, *shaken])


def draw_candidates(
    acsf: ACSF, survey: Survey, held: np.ndarray, size: int, threads: int
) -> list[Candidates]:
    """For a basis of `size`, from the survey's sample.

    Structures that are `held` out give atoms only to an element that has no others.
    """
    rng, atoms, found = np.random.default_rng(0), survey.atoms, []
    # With forces, a few structures have more labels than atoms, and so need more functions.
    copies = min(size // atoms.sum(), _MOST_COPIES) if survey.labels > atoms.sum() else 0
    sample, held = _with_shaken_copies(survey.sample, copies, rng), np.tile(held, copies + 1)
    shares = np.sqrt(atoms) / np.sqrt(atoms).sum()  # rare elements need more than their share
    is_free = np.repeat(~held, sample.sizes)
    for number in np.flatnonzero(atoms).tolist():
        own = sample.numbers == number
        indices = np.flatnonzero(own & is_free if (own & is_free).any() else own)
        count = int(np.ceil(CANDIDATES_PER_ATOM * size * shares[number]))
        centers = np.sort(rng.permutation(indices)[:count])
        rows = acsf.compute(sample, centers, threads=threads, sparse=True).to_scipy()
        largest = abs(rows).max(axis=0).toarray().ravel()
        columns = np.flatnonzero(largest >= _NEGLIGIBLE_COLUMN * (largest.max() or 1))
        points = rows[:, columns].toarray().astype(np.float64)
        mean = points.mean(axis=0)
        found.append(Candidates(number, columns, mean, points - mean))
    return found


def spread(candidates: list[Candidates]) -> float:
    """The mean squared distance between the rows of like atoms, or 1 if they are all the same."""
    norms = np.concatenate([squared_norms(each.points) for each in candidates])
    size = max(float(each.mean @ each.mean) for each in candidates)
    return 2 * float(norms.mean()) if norms.mean() > 1e-12 * size else 1.0


class _Pivots:
    """A growing Cholesky factor of the kernel among one element's candidates."""

    def __init__(self, points: np.ndarray, kernel: AtomKernel, most: int) -> None:
        self._points, self._kernel = points, kernel
        self._factor = np.empty((min(most, len(points)), len(points)))
        self.residuals = kernel.diagonal(points)
        self._floor = _REPRESENTED * self.residuals.max()
        self.chosen: list[int] = []

    def add(self, drawn: np.ndarray) -> None:
        """Take those of the atoms that the others do not already represent."""
        if not len(drawn):
            return
        done = self._factor[: len(self.chosen)]
        unexplained = self._kernel.between(self._points[drawn], self._points)
        unexplained -= done[:, drawn].T @ done
        lower, order, rank, _ = lapack.dpstrf(unexplained[:, drawn], tol=self._floor, lower=True)
        kept = order[:rank] - 1
        new = solve_triangular(lower[:rank, :rank], unexplained[kept], lower=True)
        self._factor[len(done) : len(done) + rank] = new
        self.chosen += drawn[kept].tolist()
        self.residuals -= squared_norms(new.T)
        self.residuals[drawn] = 0
        self.residuals[self.residuals < self._floor] = 0


def choose_basis(acsf: ACSF, candidates: list[Candidates], kernel: AtomKernel, size: int) -> Basis:
    """At most `size` atoms, but at least one of each element."""
    rng = np.random.default_rng(0)
    pivots = [_Pivots(each.points, kernel, size) for each in candidates]
    for each, own in zip(pivots, candidates, strict=True):
        each.add(np.array([squared_norms(own.points).argmin()]))
    cuts = np.cumsum([len(each.points) for each in candidates])
    while (wanted := size - sum(len(each.chosen) for each in pivots)) > 0:
        residuals = np.concatenate([each.residuals for each in pivots])
        count = min(wanted, -(-min(size, cuts[-1]) // _ROUNDS), np.count_nonzero(residuals))
        if not count:
            break
        # The largest of weight / Exp(1) are a weighted draw without replacement.
        drawn = np.zeros(len(residuals), bool)
        drawn[np.argsort(residuals / rng.exponential(size=len(residuals)))[-count:]] = True
        for each, own_drawn in zip(pivots, np.split(drawn, cuts[:-1]), strict=True):
            each.add(np.flatnonzero(own_drawn))
    elements = [
        ElementBasis(own.number, kernel, own.columns, own.mean, own.points[each.chosen])
        for each, own in zip(pivots, candidates, strict=True)
    ]
    return Basis(acsf, elements)
