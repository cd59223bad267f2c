"""The containers for derivatives. A strain ε takes every position and cell vector x to x(1 + ε)."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from .ragged import checked_index, offsets_from


class Gradient(NamedTuple):
    """The gradient of a scalar by the positions (atoms, 3) and the strains (structures, 3, 3)."""

    positions: np.ndarray
    strain: np.ndarray


@dataclass(frozen=True, eq=False, repr=False)
class Jacobian:
    """The derivatives of each row by the positions of the atoms near its centre.

    Row `i` owns the entries `entry_offsets[i]:entry_offsets[i + 1]`, the centre's own first. Entry
    `e` is `values[e]`, of shape (3, F), and belongs to atom `atoms[e]` of the row's structure,
    with all its periodic images. `offsets` cuts the rows into structures, which have `sizes` atoms.
    `strain` has shape (rows, 3, 3, F) if it was asked for.
    """

    values: np.ndarray
    atoms: np.ndarray
    entry_offsets: np.ndarray
    offsets: np.ndarray
    sizes: np.ndarray
    strain: np.ndarray | None = None

    def __len__(self) -> int:
        return len(self.sizes)

    def __repr__(self) -> str:
        return f"<Jacobian: {len(self)} structures, {self.values.shape} {self.values.dtype}>"

    def dense(self, index: int, atoms: ArrayLike | None = None) -> np.ndarray:
        """One structure's derivatives as (centres, atoms, 3, F), by all atoms or the given ones."""
        index = checked_index(index, len(self))
        cuts = self.entry_offsets[self.offsets[index] : self.offsets[index + 1] + 1]
        everyone = np.arange(self.sizes[index])
        wanted = everyone if atoms is None else everyone[np.asarray(atoms)]
        result = np.zeros((len(cuts) - 1, len(wanted), *self.values.shape[1:]), self.values.dtype)
        entry_of = np.full(len(everyone), -1)
        for row, (start, stop) in enumerate(pairwise(cuts.tolist())):
            entry_of[self.atoms[start:stop]] = np.arange(start, stop)
            entries = entry_of[wanted]
            result[row, entries >= start] = self.values[entries[entries >= start]]
        return result

    @staticmethod
    def concatenate(parts: "Sequence[Jacobian]") -> "Jacobian":
        if len(parts) == 1:
            return parts[0]

        def join(field: str) -> np.ndarray:
            arrays = [getattr(part, field) for part in parts]
            if field.endswith("offsets"):
                return offsets_from(np.concatenate([np.diff(cuts) for cuts in arrays]))
            return np.concatenate(arrays)

        present = [name for name, array in vars(parts[0]).items() if array is not None]
        return Jacobian(**{name: join(name) for name in present})
