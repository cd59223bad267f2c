"""Symmetry functions in autograd: the backward pass is the VJP, and its backward pass the JVP."""

from dataclasses import dataclass
from typing import Any

import torch

from ..acsf.descriptor import ACSF
from ..data.structures import Structures
from ..errors import InputError


def _array(tensor: Any) -> Any:
    if not isinstance(tensor, torch.Tensor):
        return tensor
    if tensor.device.type != "cpu":
        raise InputError(f"symmetry functions need CPU tensors, not ones on {tensor.device}")
    return tensor.detach().numpy()


class _Curvature(torch.autograd.Function):
    """Stands where a gradient depends on the geometry, which would take second derivatives."""

    @staticmethod
    def forward(context: Any, geometry: torch.Tensor) -> torch.Tensor:
        context.shape = geometry.shape
        return geometry.new_zeros(())

    @staticmethod
    def backward(context: Any, upstream: torch.Tensor) -> torch.Tensor:
        return upstream.new_full(context.shape, torch.nan)


def _guards(geometry: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    """Two inputs for a derivative that make asking for its slope by the geometry an error.

    A plain `loss.backward()` on forces reaches every leaf, the positions too, though only the
    weights are wanted. The witness is reached only by such a call, which goes through and leaves
    NaN in the positions' gradient.
    """
    guard, witness = _Curvature.apply(geometry), torch.zeros((), requires_grad=True).clone()

    def refuse_if_asked_for(gradients: Any) -> None:
        if gradients[1] is None:
            raise NotImplementedError(
                "second derivatives by the positions or the cell are not available"
            )

    if guard.requires_grad:
        torch.autograd.graph.register_multi_grad_hook((guard, witness), refuse_if_asked_for)
    return guard, witness


class _Linear(torch.autograd.Function):
    """The Jacobian or its transpose, applied to a vector. Each is the other's backward pass."""

    @staticmethod
    def forward(
        context: Any, vector: torch.Tensor, call: "_Call", transposed: bool, *_: Any
    ) -> Any:
        context.call, context.transposed = call, transposed
        return call.pull(vector) if transposed else call.push(vector)

    @staticmethod
    def backward(context: Any, upstream: torch.Tensor) -> Any:
        zero = upstream.new_zeros(())
        return context.call.apply(upstream, not context.transposed), None, None, zero, zero


@dataclass(eq=False)
class _Call:
    """One batch. Its `geometry` is the positions' rows followed by the rows of each strain."""

    acsf: ACSF
    structures: Structures
    geometry: torch.Tensor
    threads: int

    def _tensor(self, array: Any) -> torch.Tensor:
        return torch.from_numpy(array).to(self.geometry.dtype)

    def values(self) -> torch.Tensor:
        return self._tensor(self.acsf.compute(self.structures, threads=self.threads).values)

    def pull(self, cotangent: torch.Tensor) -> torch.Tensor:
        gradient = self.acsf.vjp(self.structures, _array(cotangent), self.threads)
        return torch.cat([self._tensor(part).reshape(-1, 3) for part in gradient])

    def push(self, tangent: torch.Tensor) -> torch.Tensor:
        rows, atoms = _array(tangent), len(self.structures.numbers)
        moves, strains = rows[:atoms], rows[atoms:].reshape(-1, 3, 3)
        return self._tensor(self.acsf.jvp(self.structures, moves, strains, self.threads))

    def apply(self, vector: torch.Tensor, transposed: bool) -> torch.Tensor:
        guards = _guards(self.geometry) if torch.is_grad_enabled() else ()
        return _Linear.apply(vector, self, transposed, *guards)


class _Values(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, geometry: torch.Tensor, call: _Call) -> torch.Tensor:
        context.call = call
        return call.values()

    @staticmethod
    def backward(context: Any, cotangent: torch.Tensor) -> Any:
        return context.call.apply(cotangent, transposed=True), None


class SymmetryFunctions(torch.nn.Module):
    """An `ACSF` that is differentiable by the positions and the cells, on CPU tensors.

    The arguments are those of `Structures`. The rows come in the dtype of the positions.
    """

    def __init__(self, acsf: ACSF, threads: int | None = None) -> None:
        super().__init__()
        self.acsf, self.threads = acsf, threads

    def extra_repr(self) -> str:
        return repr(self.acsf)

    def forward(
        self,
        numbers: Any,
        positions: torch.Tensor,
        offsets: Any = None,
        cells: Any = None,
        pbc: Any = None,
    ) -> torch.Tensor:
        structures = Structures(*map(_array, (numbers, positions, offsets, cells, pbc)))
        if not isinstance(positions, torch.Tensor) or not positions.is_floating_point():
            raise InputError("positions must be a floating-point tensor")
        strains = positions.new_zeros(len(structures), 3, 3)
        if isinstance(cells, torch.Tensor) and cells.requires_grad:
            # A change of the cell is a strain, less the motion of the atoms that a strain implies.
            lattice = cells.to(positions.dtype) * torch.tensor(structures.pbc)[:, :, None]
            strains = torch.linalg.pinv(lattice.detach()) @ (lattice - lattice.detach())
            each = strains.repeat_interleave(torch.tensor(structures.sizes), dim=0)
            positions = positions - (positions.detach()[:, None] @ each)[:, 0]
        geometry = torch.cat([positions, strains.reshape(-1, 3)])
        call = _Call(self.acsf, structures, geometry, self.threads or torch.get_num_threads())
        return _Values.apply(geometry, call)
