"""A neighbour list for TorchANI's models that finds its pairs only if they are read."""

from collections.abc import Iterator
from typing import NamedTuple

import torch
from torch import Tensor
from torchani import neighbors as theirs
from torchani.neighbors import Neighborlist, Neighbors

from ..errors import InputError
from .pairs import find_pairs

_LONGEST_CUTOFF = 12.0  # ångström; further out, dense matter has more neighbours than a walk holds
_FEW_ATOMS = 32  # trying all of their pairs is quicker than setting up a search
_COMPLETE = (
    *(theirs.AllPairs, theirs.CellList, theirs.FastCellList, theirs.VerletCellList),
    *(theirs.AdaptiveList, theirs.FastAdaptiveList),
)


def finds_all_pairs(neighborlist: torch.nn.Module) -> bool:
    """A class of the user's own may leave some out."""
    return type(neighborlist) in _COMPLETE or type(neighborlist) is DeferringList


class Geometry(NamedTuple):
    coords: Tensor
    cell: Tensor | None
    pbc: Tensor | None

    @staticmethod
    def checked(
        species: Tensor, coords: Tensor, cell: Tensor | None, pbc: Tensor | None
    ) -> "Geometry":
        if species.ndim != 2 or coords.shape != (*species.shape, 3):
            raise InputError(
                "the elements and coordinates must have shapes (molecules, atoms) and "
                f"(molecules, atoms, 3), not {tuple(species.shape)} and {tuple(coords.shape)}"
            )
        if cell is None and pbc is None:
            return Geometry(coords, None, None)
        if cell is None or pbc is None or cell.shape != (3, 3) or pbc.shape != (3,):
            raise InputError("give both a cell of shape (3, 3) and pbc of shape (3,), or neither")
        return Geometry(coords, cell, pbc)


class DeferredNeighbors:
    """Reads like `Neighbors`."""

    def __init__(
        self, cutoff: float, species: Tensor, geometry: Geometry, far_list: Neighborlist
    ) -> None:
        self.cutoff, self.species, self.geometry = cutoff, species, geometry
        self._far_list = far_list
        self._found: Neighbors | None = None

    @property
    def was_read(self) -> bool:
        return self._found is not None

    def found(self) -> Neighbors:
        if self._found is None:
            self._found = self._find()
        return self._found

    def _find(self) -> Neighbors:
        coords, cell, pbc = self.geometry
        if cell is None and coords.shape[1] <= _FEW_ATOMS:
            return theirs.all_pairs(self.cutoff, self.species, coords)
        if self.cutoff > _LONGEST_CUTOFF:
            return self._far_list(self.cutoff, self.species, coords, cell, pbc)
        fixed_cell = None if cell is None else cell.detach()
        indices, shifts = find_pairs(self.cutoff, self.species, coords.detach(), fixed_cell, pbc)
        positions = coords.flatten(0, 1)
        arms = positions.index_select(0, indices[0]) - positions.index_select(0, indices[1])
        if cell is not None:
            arms = arms + shifts @ cell.to(shifts.dtype)
        return Neighbors(indices, torch.linalg.vector_norm(arms, dim=1), arms)

    @property
    def indices(self) -> Tensor:
        return self.found().indices

    @property
    def distances(self) -> Tensor:
        return self.found().distances

    @property
    def diff_vectors(self) -> Tensor:
        return self.found().diff_vectors

    def __iter__(self) -> Iterator[Tensor]:
        return iter(self.found())

    def __getitem__(self, index: int) -> Tensor:
        return self.found()[index]


class DeferringList(Neighborlist):
    """Takes the place of `far_list`, which it keeps for cutoffs that are very long or infinite."""

    def __init__(self, far_list: Neighborlist) -> None:
        super().__init__()
        self.far_list = far_list

    def forward(  # type: ignore[override]
        self,
        cutoff: float,
        species: Tensor,
        coords: Tensor,
        cell: Tensor | None = None,
        pbc: Tensor | None = None,
    ) -> DeferredNeighbors:
        if not cutoff > 0:
            raise InputError(f"the cutoff must be positive, not {cutoff}")
        geometry = Geometry.checked(species, coords, cell, pbc)
        return DeferredNeighbors(cutoff, species, geometry, self.far_list)
