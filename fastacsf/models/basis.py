"""The basis: for each element, the kernel between an atom and some chosen atoms."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack
from scipy.sparse import csr_array

from ..acsf.descriptor import ACSF
from ..data import ragged
from ..data.structures import Structures
from ..errors import InputError
from .algebra import factorize
from .slopes import tiled

KERNELS = ("gaussian", "linear")

_JITTER = 1e-11  # of the largest kernel value; above the rounding error of the basis's own matrix
_MOST_ATOMS, _MOST_VALUES = 1024, 1 << 22  # that are worked on together


def squared_norms(rows: np.ndarray) -> np.ndarray:
    return np.einsum("ij,ij->i", rows, rows)


class AtomKernel(NamedTuple):
    """exp(−γ|x − z|²) or 1 + γ x·z, of rows that are measured from their element's mean."""

    kind: str
    gamma: float

    def of_products(self, products: np.ndarray, left: np.ndarray, right: np.ndarray) -> np.ndarray:
        """Turn x·z into the kernel, in place. `left` is |x|² and `right` is |z|²."""
        if self.kind == "linear":
            products *= self.gamma
            return np.add(products, 1, out=products)
        products -= left[:, None] / 2
        products -= right / 2
        products *= 2 * self.gamma
        return np.exp(products, out=products)

    def between(self, left: np.ndarray, right: np.ndarray) -> np.ndarray:
        return self.of_products(left @ right.T, squared_norms(left), squared_norms(right))

    def diagonal(self, rows: np.ndarray) -> np.ndarray:
        return 1 + (1 - self.decay) * self.gamma * squared_norms(rows)

    @property
    def decay(self) -> float:
        """With `gains`, it gives ∂k/∂x = gain · (z − decay · x)."""
        return float(self.kind == "gaussian")

    def gains(self, values: np.ndarray) -> np.ndarray:
        if self.kind == "linear":
            return np.full_like(values, self.gamma)
        return 2 * self.gamma * values


@dataclass(eq=False)
class ElementBasis:
    """One element's chosen atoms. Their rows are `mean + points` in `columns`, and else zero."""

    number: int
    kernel: AtomKernel
    columns: np.ndarray
    mean: np.ndarray
    points: np.ndarray

    def __len__(self) -> int:
        return len(self.points)

    @cached_property
    def _norms(self) -> np.ndarray:
        return squared_norms(self.points)

    @cached_property
    def tiles(self) -> np.ndarray:
        return tiled(self.points)

    @cached_property
    def whitener(self) -> np.ndarray:
        """L⁻¹, where L Lᵀ is the kernel among the chosen atoms. It makes the prior isotropic."""
        own = self.kernel.between(self.points, self.points.copy()).T  # a copy avoids syrk
        own[np.diag_indices(len(self))] += _JITTER * own.diagonal().max()
        if not factorize(own):
            raise InputError(f"gamma {self.kernel.gamma:g} is too large for these rows' precision")
        inverse = lapack.dtrtri(own, lower=True, overwrite_c=True)[0]
        return np.triu(inverse.T).T

    def compare(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The rows as measured from the mean, and their kernel with each chosen atom."""
        centered = rows.astype(np.float64)
        used = centered.take(self.columns, axis=1) - self.mean
        centered[:, self.columns] = used
        products = used @ self.points.T
        return centered, self.kernel.of_products(products, squared_norms(centered), self._norms)


class Atoms(NamedTuple):
    """Some atoms of one element in a batch, compared with that element's basis."""

    basis: ElementBasis
    span: slice  # of that basis within the whole
    indices: np.ndarray
    owners: np.ndarray  # their structures
    centered: np.ndarray
    values: np.ndarray

    def summed(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The structures that these atoms lie in, and the sum of `values` over each one's atoms."""
        structures, starts = np.unique(self.owners, return_index=True)
        count = len(self.owners)
        members = csr_array((np.ones(count), np.arange(count), np.append(starts, count)))
        return structures, members @ values


@dataclass(eq=False)
class Basis:
    acsf: ACSF
    elements: list[ElementBasis]

    def __len__(self) -> int:
        return sum(map(len, self.elements))

    @property
    def kernel(self) -> AtomKernel:
        return self.elements[0].kernel

    @property
    def batch_atoms(self) -> int:
        """The size of a batch whose dense rows and kernel values are small."""
        return max(1, min(_MOST_ATOMS, _MOST_VALUES // self.acsf.n_features))

    def spans(self) -> Iterator[tuple[ElementBasis, slice]]:
        start = 0
        for element in self.elements:
            yield element, slice(start, start + len(element))
            start += len(element)

    def compare(self, batch: Structures, threads: int) -> Iterator[Atoms]:
        """All atoms of a batch, a bounded number at a time."""
        rows = self.acsf.compute(batch, threads=threads).values
        for element, span in self.spans():
            found = np.flatnonzero(batch.numbers == element.number)
            for start in range(0, len(found), _MOST_ATOMS):
                indices = found[start : start + _MOST_ATOMS]
                owners = ragged.owner_of(batch.offsets, indices)
                yield Atoms(element, span, indices, owners, *element.compare(rows[indices]))

    def unwhitened(self, weights: np.ndarray) -> np.ndarray:
        """Weights of the whitened functions as weights of the kernel values."""
        return np.concatenate([each.whitener.T @ weights[span] for each, span in self.spans()])
