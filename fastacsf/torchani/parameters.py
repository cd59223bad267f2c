"""A TorchANI computer's parameters as a descriptor."""

from functools import lru_cache
from typing import NamedTuple

import torchani
from torchani import cutoffs
from torchani.aev import ANIAngular, ANIRadial

from ..acsf.descriptor import ACSF
from ..acsf.terms.families import Radial, SmithAngular
from ..errors import InputError

_SHAPES = (
    (cutoffs.CutoffCosine(), "cosine"),
    (cutoffs.CutoffSmooth(), "smooth"),
    (cutoffs._AltCutoffSmooth(), "smooth"),  # the same bump, written as a quotient
    (cutoffs.CutoffDummy(), "hard"),
)


def _shape(function: cutoffs.Cutoff) -> str:
    for known, name in _SHAPES:
        if known.is_same(function):
            return name
    raise InputError(
        f"the cutoff function must be the cosine, dummy or default smooth one, not {function}"
    )


class _Settings(NamedTuple):
    cutoff: float
    shape: str
    buffers: tuple[tuple[float, ...], ...]


def _settings(term: ANIRadial | ANIAngular, *names: str) -> _Settings:
    tensors = [getattr(term, name) for name in names]
    if any(tensor.requires_grad for tensor in tensors):
        raise InputError(f"the parameters of {type(term).__name__} cannot be trained")
    buffers = tuple(tuple(tensor.tolist()) for tensor in tensors)
    return _Settings(term.cutoff, _shape(term.cutoff_fn), buffers)


@lru_cache(maxsize=32)
def _descriptor(n_species: int, radial: _Settings, angular: _Settings) -> str:
    radial_eta, radial_shifts = radial.buffers
    (eta,), shifts, angles, (zeta,) = angular.buffers
    two_body = Radial(
        radial.cutoff, radial_eta, radial_shifts, cutoff_function=radial.shape, scale=0.25
    )
    three_body = SmithAngular(
        angular.cutoff, eta, shifts, angles, zeta, cos_scale=0.95, cutoff_function=angular.shape
    )
    # A computer knows only indices, so index i stands in as the element of atomic number i + 1.
    return ACSF(range(1, n_species + 1), [two_body, three_body]).to_json()


def descriptor_of(computer: torchani.AEVComputer) -> str:
    """As JSON, from what its buffers hold now."""
    radial, angular = computer.radial, computer.angular
    if type(radial) is not ANIRadial or type(angular) is not ANIAngular:
        raise InputError(
            "the terms must be TorchANI's ANIRadial and ANIAngular, "
            f"not {type(radial).__name__} and {type(angular).__name__}"
        )
    return _descriptor(
        computer.num_species,
        _settings(radial, "eta", "shifts"),
        _settings(angular, "eta", "shifts", "sections", "zeta"),
    )
