"""`accelerate`: put this package's computer and neighbour list into a TorchANI model."""

from functools import partial
from typing import TypeVar, cast

import torch
import torchani
from torch import Tensor
from torchani.arch import ANI, ANIq, MultiHeadANI
from torchani.neighbors import Neighbors
from torchani.potentials import nnp

from ..errors import InputError
from .computer import GEOMETRY, AEVComputer
from .neighbors import DeferredNeighbors, DeferringList, finds_all_pairs

Model = TypeVar("Model", bound=torch.nn.Module)

# Of these exact classes it is known that they hand pairs on unchanged, or only to the computer.
_MODELS = (ANI, ANIq, MultiHeadANI)
_NETWORKS = (
    nnp.NNPotential,
    nnp.MergedChargesNNPotential,
    nnp.SeparateChargesNNPotential,
    nnp.SeparateHeadsNNPotential,
)


def accelerate(model: Model) -> Model:
    """Replace each `torchani.AEVComputer` in `model`, in place, by one with the same parameters.

    Parameters
    ----------
    model
        One of TorchANI's models, or any module that holds its computer.

    Returns
    -------
    The model. For a bare computer, its replacement.
    """
    if isinstance(model, torchani.AEVComputer):
        return cast(Model, _replacement(model))
    modules = list(model.modules())
    ours = {each: _replacement(each) for each in modules if isinstance(each, torchani.AEVComputer)}
    if not ours:
        raise InputError(f"this {type(model).__name__} holds no torchani.AEVComputer")
    for module in modules:
        for name, child in list(module._modules.items()):  # `named_children` skips repeats
            if child in ours:
                setattr(module, name, ours[child])
        if type(module) in _MODELS:
            _defer_neighbors(cast(ANI, module))
    return model


def _replacement(theirs: torchani.AEVComputer) -> AEVComputer:
    if isinstance(theirs, AEVComputer):
        return theirs
    if type(theirs) is not torchani.AEVComputer:
        raise InputError(f"{type(theirs).__name__} is a subclass, which may compute other rows")
    terms = theirs.radial, theirs.angular
    ours = AEVComputer(*terms, theirs.num_species, neighborlist=theirs.neighborlist)
    return ours.to(theirs.triu_index.device).train(theirs.training)


def _defer_neighbors(model: ANI) -> None:
    if finds_all_pairs(model.neighborlist) and not isinstance(model.neighborlist, DeferringList):
        model.neighborlist = DeferringList(model.neighborlist)
        # Unlike a closure, a partial is pickled and copied along with its model.
        vars(model)["compute_from_neighbors"] = partial(_compute_from_neighbors, model)


def _uses_no_pairs(potential: torch.nn.Module, cutoff: float) -> bool:
    """Whether it can work from the geometry of a list that reaches out to `cutoff`."""
    if type(potential) not in _NETWORKS:
        return False
    computer = potential.aev_computer
    if not isinstance(computer, AEVComputer) or computer.strategy != "pyaev":
        return False
    return computer.radial.cutoff <= min(cutoff, cast(float, potential.cutoff))


def _compute_from_neighbors(
    model: ANI,
    elem_idxs: Tensor,
    neighbors: Neighbors | DeferredNeighbors,
    *options: Tensor | bool | None,
    **named_options: Tensor | bool | None,
) -> dict[str, Tensor]:
    """The model's own method, with the geometry of an unread list passed to the computer.

    The model rebuilds the list on the way there, so the geometry travels on the element indices.
    """
    if isinstance(neighbors, DeferredNeighbors) and neighbors.was_read:
        neighbors = neighbors.found()  # the reader may want gradients by its vectors
    if isinstance(neighbors, DeferredNeighbors):
        enabled = [each for each in model.potentials.values() if each._enabled]
        direct = [each for each in enabled if _uses_no_pairs(each, neighbors.cutoff)]
        with_computer = [each for each in enabled if hasattr(each, "aev_computer")]
        if direct == with_computer:
            elem_idxs = elem_idxs.clone()
            setattr(elem_idxs, GEOMETRY, neighbors.geometry)
        neighbors = _no_pairs(neighbors.geometry.coords) if direct == enabled else neighbors.found()
    method = type(model).compute_from_neighbors
    return method(model, elem_idxs, neighbors, *options, **named_options)  # type: ignore[arg-type]


def _no_pairs(like: Tensor) -> Neighbors:
    indices = like.new_empty(2, 0, dtype=torch.int64)
    return Neighbors(indices, like.new_empty(0), like.new_empty(0, 3))
