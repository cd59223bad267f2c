"""Forces and stress from one backward pass."""

from typing import NamedTuple

import torch
from torch import Tensor

from ..errors import InputError
from .module import TensorLike, as_tensor


class ForcesAndStress(NamedTuple):
    forces: Tensor  # shaped like the positions
    stress: Tensor  # shaped like the cells


def forces_and_stress(
    energies: Tensor,
    positions: Tensor,
    cells: Tensor,
    offsets: TensorLike | None = None,
    create_graph: bool = False,
) -> ForcesAndStress:
    """The forces, and the stress with ASE's sign. A cell with no volume has zero stress.

    Parameters
    ----------
    energies
        Of any shape. Their sum is differentiated.
    positions
        The (atoms, 3) tensor that they were computed from. It must require a gradient.
    cells
        Likewise: (structures, 3, 3), or (3, 3) for a single structure.
    offsets
        What cuts the atoms into structures, if there are several.
    create_graph
        Make the results differentiable, to train on them.
    """
    for name, tensor in (("positions", positions), ("cells", cells)):
        if not isinstance(tensor, Tensor) or not tensor.requires_grad:
            raise InputError(f"{name} must be a tensor that requires a gradient")
    points, vectors = positions.reshape(-1, 3), cells.reshape(-1, 3, 3)
    cuts = as_tensor("offsets", [0, len(points)] if offsets is None else offsets).to(points.device)
    if len(cuts) != len(vectors) + 1:
        raise InputError(f"there are {len(vectors)} cells for {len(cuts) - 1} structures")

    by_positions, by_cells = torch.autograd.grad(
        energies.sum(), (positions, cells), create_graph=create_graph
    )
    with torch.set_grad_enabled(create_graph):
        # A strain moves each position and each cell vector in proportion to itself.
        of_atoms = points[:, :, None] * by_positions.reshape(-1, 1, 3)
        of_cells = vectors.mT @ by_cells.reshape(-1, 3, 3)
        owners = torch.repeat_interleave(cuts.diff())
        virials = of_cells.index_add(0, owners, of_atoms.to(of_cells.dtype))
        a, b, c = vectors.unbind(1)
        volumes = torch.linalg.vecdot(a, torch.linalg.cross(b, c)).abs()
        stress = virials / torch.where(volumes > 0, volumes, torch.inf)[:, None, None]
        return ForcesAndStress(-by_positions, stress.reshape(cells.shape))
