"""Forces and stress from one backward pass."""

from functools import partial
from typing import NamedTuple

import torch
from torch import Tensor

from ..errors import InputError
from .module import TensorLike, as_tensor


class ForcesAndStress(NamedTuple):
    forces: Tensor  # shaped like the positions
    stress: Tensor  # shaped like the cells


def _partial_gradients(
    energy: Tensor, positions: Tensor, cells: Tensor, create_graph: bool
) -> tuple[Tensor, Tensor]:
    """By each with the other held still, even if the positions were computed from the cells."""
    grad = partial(torch.autograd.grad, create_graph=create_graph, allow_unused=True)
    keep_graph = create_graph or not positions.is_leaf
    by_positions, by_cells = grad(energy, (positions, cells), retain_graph=keep_graph)
    if by_positions is None or by_cells is None:
        raise InputError("the energies must be computed from both these positions and these cells")
    if not positions.is_leaf:
        (through_positions,) = grad(positions, cells, by_positions)
        by_cells = by_cells if through_positions is None else by_cells - through_positions
    return by_positions, by_cells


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
    cuts = as_tensor("offsets", [0, len(points)] if offsets is None else offsets)
    cuts = cuts.to(points.device, torch.int64)
    if len(cuts) != len(vectors) + 1:
        raise InputError(f"there are {len(vectors)} cells for {len(cuts) - 1} structures")

    by_positions, by_cells = _partial_gradients(energies.sum(), positions, cells, create_graph)
    with torch.set_grad_enabled(create_graph), torch.autocast(points.device.type, enabled=False):
        # A strain moves each position and each cell vector in proportion to itself.
        of_atoms = points[:, :, None] * by_positions.reshape(-1, 1, 3)
        of_cells = vectors.mT @ by_cells.reshape(-1, 3, 3)
        owners = torch.repeat_interleave(cuts.diff())
        if len(owners) != len(points):
            raise InputError(f"offsets must rise from 0 to the number of atoms, {len(points)}")
        virials = of_cells.index_add(0, owners, of_atoms.to(of_cells.dtype))
        a, b, c = vectors.unbind(1)
        volumes = torch.linalg.vecdot(a, torch.linalg.cross(b, c)).abs()
        stress = virials / torch.where(volumes > 0, volumes, torch.inf)[:, None, None]
        return ForcesAndStress(-by_positions, stress.reshape(cells.shape))
