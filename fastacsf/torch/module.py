"""`SymmetryFunctions`: a descriptor as a module."""

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor

from ..acsf.descriptor import ACSF
from ..errors import InputError
from ..runtime.threads import resolve_threads
from .derivatives import differentiable_rows

TensorLike = Tensor | ArrayLike


def as_tensor(name: str, given: TensorLike) -> Tensor:
    if isinstance(given, Tensor):
        return given
    try:
        return torch.from_numpy(np.array(given))  # a copy, since a tensor cannot be read-only
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} must be an array of numbers: {error}") from None


def _for_each(name: str, given: TensorLike, count: int, shape: tuple[int, ...]) -> Tensor:
    """One structure's value also serves for all of them."""
    tensor = as_tensor(name, given)
    if tensor.shape == shape:
        return tensor.expand(count, *shape)
    if tensor.shape != (count, *shape):
        raise InputError(f"{name} must have shape {(count, *shape)}, not {tuple(tensor.shape)}")
    return tensor


def describe(
    descriptor: str,
    numbers: TensorLike,
    positions: Tensor,
    offsets: TensorLike | None = None,
    cells: TensorLike | None = None,
    pbc: TensorLike | None = None,
    centers: Tensor | None = None,
    threads: int | None = None,
) -> Tensor:
    """Fill in what `Structures` lets a caller leave out, and call the operator."""
    if not isinstance(positions, Tensor) or not positions.is_floating_point():
        raise InputError("positions must be a floating-point tensor")
    if positions.ndim != 2:
        raise InputError(f"positions must have shape (atoms, 3), not {tuple(positions.shape)}")
    cuts = (
        torch.arange(2) * positions.shape[0] if offsets is None else as_tensor("offsets", offsets)
    )
    if cuts.ndim != 1 or cuts.shape[0] == 0:
        raise InputError("offsets must be a list that rises from 0 to the number of atoms")
    count = cuts.shape[0] - 1

    if cells is None:
        boxes = positions.new_zeros(count, 3, 3)
    else:
        boxes = _for_each("cells", cells, count, (3, 3))
    if not boxes.is_floating_point():
        boxes = boxes.to(positions.dtype)
    periodic = boxes.any(dim=2) if pbc is None else as_tensor("pbc", pbc)
    if periodic.ndim == 0:
        periodic = periodic.expand(3)
    periodic = _for_each("pbc", periodic, count, (3,))

    elements = as_tensor("numbers", numbers)
    return differentiable_rows(
        positions, boxes, elements, periodic, cuts, centers, descriptor, threads
    )


class SymmetryFunctions(torch.nn.Module):
    """An `ACSF` that is twice differentiable by the positions and the cells.

    Parameters
    ----------
    acsf
        The descriptor. Its own dtype is replaced by that of the positions.
    threads
        By default, `torch.get_num_threads()`.
    """

    def __init__(self, acsf: ACSF, threads: int | None = None) -> None:
        super().__init__()
        self.acsf, self.threads = acsf, None if threads is None else resolve_threads(threads)

    @property
    def acsf(self) -> ACSF:
        return self._acsf

    @acsf.setter
    def acsf(self, acsf: ACSF) -> None:
        if not isinstance(acsf, ACSF):
            raise InputError(f"acsf must be an ACSF, such as ACSF.ani2x(), not {acsf!r}")
        self._acsf, self._descriptor = acsf, acsf.to_json()

    def extra_repr(self) -> str:
        return f"{' '.join(self.acsf.species)}, {self.acsf.n_features} features"

    def forward(
        self,
        numbers: TensorLike,
        positions: Tensor,
        offsets: TensorLike | None = None,
        cells: TensorLike | None = None,
        pbc: TensorLike | None = None,
    ) -> Tensor:
        """One row for each atom, with the dtype and device of the positions.

        Parameters
        ----------
        numbers
            The atomic numbers, (atoms,).
        positions
            In ångström, (atoms, 3).
        offsets
            Structure `i` owns the atoms `offsets[i]:offsets[i + 1]`. None for just one.
        cells
            The vectors as rows, (structures, 3, 3), or (3, 3) for all structures.
        pbc
            Which vectors are periodic. By default, those that are not zero.
        """
        geometry = numbers, positions, offsets, cells, pbc
        return describe(self._descriptor, *geometry, threads=self.threads)
