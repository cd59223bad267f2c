"""The containers for derivatives. A strain ε takes every position and cell vector x to x(1 + ε)."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from ..errors import InputError
from .blocks import BlockMatrix
from .ragged import checked_index, joined

Derivatives: TypeAlias = np.ndarray | BlockMatrix


class Gradient(NamedTuple):
    """The gradient of a scalar by the positions (atoms, 3) and the strains (structures, 3, 3)."""

    positions: np.ndarray
    strain: np.ndarray


def _concatenate(parts: Sequence[Derivatives]) -> Derivatives:
    arrays = [part for part in parts if not isinstance(part, BlockMatrix)]
    if len(arrays) == len(parts):
        return np.concatenate(arrays)
    matrices = [p if isinstance(p, BlockMatrix) else BlockMatrix.of_dense(p) for p in parts]
    return BlockMatrix.concatenate(matrices)


@dataclass(frozen=True, eq=False, repr=False)
class Jacobian:
    """The derivatives of each row by the positions of the atoms near its centre.

    Row `i` owns the entries `entry_offsets[i]:entry_offsets[i + 1]`, the centre's own first. Entry
    `e` is `values[e]`, of shape (3, F), and belongs to atom `atoms[e]` of the row's structure,
    with all its periodic images. `offsets` cuts the rows into structures, which have `sizes` atoms.
    `strain` has shape (rows, 3, 3, F) if it was asked for. In a sparse Jacobian, `values` and
    `strain` are each a `BlockMatrix` of that shape.
    """

    values: Derivatives
    atoms: np.ndarray
    entry_offsets: np.ndarray
    offsets: np.ndarray
    sizes: np.ndarray
    strain: Derivatives | None = None

    def __len__(self) -> int:
        return len(self.sizes)

    def __repr__(self) -> str:
        return f"<Jacobian: {len(self)} structures, {self.values.shape} {self.values.dtype}>"

    @property
    def nbytes(self) -> int:
        """The memory that all its arrays take."""
        return sum(array.nbytes for array in vars(self).values() if array is not None)

    def dense(self, index: int, atoms: ArrayLike | None = None) -> np.ndarray:
        """Structure `index`'s derivatives as (centres, atoms, 3, F), by all `atoms` or some."""
        index = checked_index(index, len(self))
        cuts = self.entry_offsets[self.offsets[index] : self.offsets[index + 1] + 1]
        everyone = np.arange(self.sizes[index])
        wanted = everyone if atoms is None else everyone[np.asarray(atoms)]
        result = np.zeros((len(cuts) - 1, len(wanted), *self.values.shape[1:]), self.values.dtype)
        entry_of = np.full(len(everyone), -1)
        for row, (start, stop) in enumerate(pairwise(cuts.tolist())):
            entry_of[self.atoms[start:stop]] = np.arange(start, stop)
            entries = entry_of[wanted]
            values = self.values[entries[entries >= start]]
            result[row, entries >= start] = (
                values.dense(threads=1) if isinstance(values, BlockMatrix) else values
            )
        return result

    @staticmethod
    def concatenate(parts: "Sequence[Jacobian]") -> "Jacobian":
        """The structures of all `parts`, in order. It is sparse if they all are."""
        if len(parts) == 1:
            return parts[0]
        strains = [part.strain for part in parts if part.strain is not None]
        if 0 < len(strains) < len(parts):
            raise InputError("some of these Jacobians have the strain, and others do not")
        return Jacobian(
            _concatenate([part.values for part in parts]),
            np.concatenate([part.atoms for part in parts]),
            joined([part.entry_offsets for part in parts]),
            joined([part.offsets for part in parts]),
            np.concatenate([part.sizes for part in parts]),
            _concatenate(strains) if strains else None,
        )
