"""`AEVComputer`: TorchANI's class, with its sums replaced."""

from typing import NoReturn

import torch
import torchani
from torch import Tensor
from torchani.aev import AngularArg, RadialArg
from torchani.cutoffs import CutoffArg
from torchani.neighbors import NeighborlistArg, Neighbors

from ..errors import InputError
from ..torch.module import describe
from .neighbors import Geometry, finds_all_pairs
from .parameters import descriptor_of

GEOMETRY = "fastacsf_geometry"
"""An attribute of element indices that holds the `Geometry` from which all their pairs come."""


class AEVComputer(torchani.AEVComputer):
    """`torchani.AEVComputer`, with the same constructors, calls and state dict.

    Parameters
    ----------
    radial
        An `ANIRadial`, or the name of one.
    angular
        An `ANIAngular`, or the name of one.
    num_species
        The number of elements.
    strategy
        "pyaev" runs on this package's loops. TorchANI's CUDA strategies stay its own.
    cutoff_fn
        "cosine", "smooth" or "dummy". By default, that of the terms.
    neighborlist
        For a model to use. The computer only calls one of your own class.
    """

    def __init__(
        self,
        radial: RadialArg,
        angular: AngularArg,
        num_species: int,
        strategy: str = "pyaev",
        cutoff_fn: CutoffArg | None = None,
        neighborlist: NeighborlistArg = "all_pairs",
    ) -> None:
        super().__init__(radial, angular, num_species, strategy, cutoff_fn, neighborlist)
        self._descriptor = descriptor_of(self)
        self.register_load_state_dict_post_hook(_reread)

    def __prepare_scriptable__(self) -> NoReturn:
        raise InputError("TorchScript cannot hold this AEVComputer; use torch.compile")

    def _current_descriptor(self) -> str:
        """A trace cannot read the buffers, so it takes them as last loaded or used."""
        if not torch.compiler.is_compiling():
            self.__dict__["_descriptor"] = descriptor_of(self)  # a Module's own setter is slow
        return self._descriptor

    def forward(
        self,
        elem_idxs: Tensor,
        coords: Tensor | None = None,
        cell: Tensor | None = None,
        pbc: Tensor | None = None,
    ) -> Tensor:
        """The (molecules, atoms, features) rows, which are zero for padding.

        Parameters
        ----------
        elem_idxs
            Each atom's element from 0 to `num_species` − 1, or −1 for padding.
        coords
            In ångström, (molecules, atoms, 3).
        cell
            The (3, 3) vectors, as rows, of all molecules.
        pbc
            Which of the three are periodic.
        """
        if self.strategy != "pyaev" or isinstance(elem_idxs, tuple):
            return super().forward(elem_idxs, coords, cell, pbc)
        if coords is None:
            raise InputError("give the coordinates after the element indices")
        if finds_all_pairs(self.neighborlist):
            return self._of_geometry(elem_idxs, Geometry.checked(elem_idxs, coords, cell, pbc))
        neighbors = self.neighborlist(self.radial.cutoff, elem_idxs, coords, cell, pbc)
        return self._of_pairs(elem_idxs, neighbors)

    def compute_from_neighbors(self, elem_idxs: Tensor, neighbors: Neighbors) -> Tensor:
        """The rows from a list of pairs, differentiable by its `diff_vectors`.

        Parameters
        ----------
        elem_idxs
            As in `forward`.
        neighbors
            Each pair once. Pairs that are left out add nothing.
        """
        if self.strategy != "pyaev":
            return super().compute_from_neighbors(elem_idxs, neighbors)
        geometry = getattr(elem_idxs, GEOMETRY, None)
        if geometry is None:
            return self._of_pairs(elem_idxs, neighbors)
        return self._of_geometry(elem_idxs, geometry)

    def _check_indices(self, elem_idxs: Tensor) -> bool:
        """Refuse any that is out of range, and tell whether there may be padding."""
        if torch.compiler.is_compiling() or elem_idxs.numel() == 0:
            return True
        least, most = map(int, elem_idxs.aminmax())
        if least < -1 or most >= self.num_species:
            raise InputError(
                f"element indices run from 0 to {self.num_species - 1}, with -1 for padding, "
                f"but there is {least if least < -1 else most}. Are these atomic numbers?"
            )
        return least < 0

    def _of_geometry(self, elem_idxs: Tensor, geometry: Geometry) -> Tensor:
        descriptor, (molecules, atoms) = self._current_descriptor(), elem_idxs.shape
        numbers, positions = elem_idxs.flatten() + 1, geometry.coords.flatten(0, 1)
        offsets = torch.arange(molecules + 1, device=numbers.device) * atoms
        lattice = geometry.cell, geometry.pbc
        may_be_padded = self._check_indices(elem_idxs)
        if may_be_padded:
            real = numbers.nonzero()[:, 0]
            cuts = torch.searchsorted(real, offsets)
            kept = describe(descriptor, numbers[real], positions[real], cuts, *lattice)
            rows = kept.new_zeros(molecules * atoms, self.out_dim).index_put((real,), kept)
        else:
            rows = describe(descriptor, numbers, positions, offsets, *lattice)
        return rows.view(molecules, atoms, self.out_dim)

    def _of_pairs(self, elem_idxs: Tensor, neighbors: Neighbors) -> Tensor:
        """Each atom becomes the one centre of a structure that holds it and its neighbours."""
        self._check_indices(elem_idxs)
        count, (first, second) = elem_idxs.numel(), neighbors.indices.unbind()
        arms = neighbors.diff_vectors  # from the second atom to the first
        cuts = torch.arange(count + 1, device=first.device)
        owners, order = torch.cat([cuts[:-1], first, second]).sort(stable=True)
        members = torch.cat([cuts[:-1], second, first])[order]
        positions = torch.cat([arms.new_zeros(count, 3), -arms, arms]).index_select(0, order)
        offsets = torch.searchsorted(owners, cuts)
        numbers = elem_idxs.flatten().clamp(min=0)[members] + 1  # padding has no pairs
        descriptor = self._current_descriptor()
        rows = describe(descriptor, numbers, positions, offsets, centers=offsets[:-1])
        return rows.view(*elem_idxs.shape, self.out_dim)


def _reread(computer: AEVComputer, incompatible_keys: object) -> None:
    computer._current_descriptor()
