"""The operators `torch.ops.fastacsf.*`, which take tensors of any device to the host and back."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from ..acsf.descriptor import ACSF
from ..acsf.terms.base import Term
from ..data.structures import Structures
from .host import Evaluation, Pair


class Call(NamedTuple):
    """The arguments with which every operator ends."""

    positions: Tensor  # (atoms, 3)
    cells: Tensor  # (structures, 3, 3)
    numbers: Tensor  # (atoms,)
    pbc: Tensor  # (structures, 3)
    offsets: Tensor  # (structures + 1,)
    centers: Tensor | None  # the atoms that get a row, in rising order
    descriptor: str  # as JSON, so that a traced graph is complete in itself
    threads: int | None


Argument = Tensor | str | int | None

_CALL = (
    "Tensor positions, Tensor cells, Tensor numbers, Tensor pbc, Tensor offsets, "
    "Tensor? centers, str descriptor, int? threads"
)
_MOVES = "Tensor moves, Tensor cell_moves"
_SCHEMAS = {
    "rows": f"({_CALL}) -> Tensor",
    "jvp": f"({_MOVES}, {_CALL}) -> Tensor",
    "vjp": f"(Tensor cotangent, bool by_cells, {_CALL}) -> (Tensor, Tensor)",
    "hvp": f"({_MOVES}, Tensor cotangent, bool by_cells, {_CALL}) -> (Tensor, Tensor)",
}


@lru_cache(maxsize=32)
def _parsed(descriptor: str, dtype: str, term_types: frozenset[type]) -> ACSF:
    """`term_types` only keys the cache, since a user may define a term again under its old name."""
    acsf = ACSF.from_json(descriptor)
    return ACSF(acsf.species, acsf.terms, dtype, acsf.pair_order)


def _acsf(call: Call) -> ACSF:
    dtype = "float64" if call.positions.dtype == torch.float64 else "float32"
    return _parsed(call.descriptor, dtype, frozenset(Term.types.values()))


def _array(tensor: Tensor) -> np.ndarray:
    if tensor.dtype == torch.bfloat16:  # which NumPy lacks
        tensor = tensor.float()
    return tensor.numpy(force=True)


def _tensor(array: np.ndarray, like: Tensor) -> Tensor:
    tensor = torch.from_numpy(array)
    if like.is_cpu and like.dtype == tensor.dtype:  # even an idle `to` takes microseconds
        return tensor
    return tensor.to(like.device, like.dtype)


def _tensors(pair: Pair, call: Call) -> tuple[Tensor, Tensor]:
    return _tensor(pair[0], call.positions), _tensor(pair[1], call.cells)


def _on_host(call: Call) -> Evaluation:
    atoms = _array(call.numbers), _array(call.positions), _array(call.offsets)
    structures = Structures(*atoms, _array(call.cells), _array(call.pbc))
    centers = None if call.centers is None else _array(call.centers)
    return Evaluation(_acsf(call), structures, centers, call.threads or torch.get_num_threads())


def call_of(arguments: tuple[Argument, ...]) -> Call:
    """The end of any operator's arguments."""
    return Call._make(arguments[-len(Call._fields) :])


def _rows(*rest: Argument) -> Tensor:
    call = call_of(rest)
    return _tensor(_on_host(call).rows(), call.positions)


def _jvp(moves: Tensor, cell_moves: Tensor, *rest: Argument) -> Tensor:
    call = call_of(rest)
    return _tensor(_on_host(call).jvp(_array(moves), _array(cell_moves)), call.positions)


def _vjp(cotangent: Tensor, by_cells: bool, *rest: Argument) -> tuple[Tensor, Tensor]:
    call = call_of(rest)
    return _tensors(_on_host(call).vjp(_array(cotangent), by_cells), call)


def _hvp(
    moves: Tensor, cell_moves: Tensor, cotangent: Tensor, by_cells: bool, *rest: Argument
) -> tuple[Tensor, Tensor]:
    call = call_of(rest)
    pair = _on_host(call).hvp(_array(cotangent), _array(moves), _array(cell_moves), by_cells)
    return _tensors(pair, call)


def _empty_rows(*arguments: Argument) -> Tensor:
    call = call_of(arguments)
    atoms = call.positions if call.centers is None else call.centers
    return call.positions.new_empty(atoms.shape[0], _acsf(call).n_features)


def _empty_gradient(*arguments: Argument) -> tuple[Tensor, Tensor]:
    call = call_of(arguments)
    return call.positions.new_empty(call.positions.shape), call.cells.new_empty(call.cells.shape)


for _name, _compute, _shapes in (
    ("rows", _rows, _empty_rows),
    ("jvp", _jvp, _empty_rows),
    ("vjp", _vjp, _empty_gradient),
    ("hvp", _hvp, _empty_gradient),
):
    torch.library.define(f"fastacsf::{_name}", _SCHEMAS[_name], tags=[torch.Tag.pt2_compliant_tag])
    # A compiled caller must not trace into the NumPy code, even where its graph has broken off.
    torch.library.impl(f"fastacsf::{_name}", "default", torch.compiler.disable(_compute))
    torch.library.register_fake(f"fastacsf::{_name}", _shapes)
