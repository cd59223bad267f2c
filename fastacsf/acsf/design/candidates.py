"""A wide grid of Behler's functions, after Imbalzano and others, J. Chem. Phys. 148, 241730 (2018).

Their widths and shifts are geometric series, here from the data's shortest distance to the cutoff.
"""

import itertools
import math
from collections.abc import Iterable

import numpy as np

from ...errors import InputError
from ..engine import Engine
from ..terms.base import Term
from ..terms.families import BehlerAngular, Radial
from .sample import Sample

_Gaussians = list[tuple[float, float]]
"""Each one's η and shift."""

_ZETAS = (1, 2, 4, 8, 16)

_NEAREST = (0.1, 0.7)
"""In cutoffs. The series starts between these, whatever one stray pair or a sparse gas says."""


def shortest_distance(engine: Engine, samples: Iterable[Sample], threads: int | None) -> float:
    shortest = math.inf
    for sample in samples:
        walk = engine.walk(*sample, threads)
        walk.count_neighbors()
        shortest = min(shortest, walk.shortest)
    if shortest >= engine.cutoff:
        raise InputError(
            f"no atom has a neighbour within {engine.cutoff:g} Å; check the cutoff and the unit"
        )
    return shortest


def _readable(value: float) -> float:
    return float(f"{value:.4g}")


def _centred(nearest: float, cutoff: float, count: int) -> _Gaussians:
    return [(_readable(width**-2), 0.0) for width in np.geomspace(nearest, 2 * cutoff, count)]


def _shifted(nearest: float, cutoff: float, count: int) -> _Gaussians:
    """Each is as wide as the step to the next."""
    steps = itertools.pairwise(np.geomspace(nearest, cutoff, count + 1))
    return [(_readable((far - near) ** -2), _readable(near)) for near, far in steps]


def candidate_terms(shortest: float, cutoff: float) -> list[Term]:
    span = float(np.clip(shortest / cutoff, *_NEAREST)) * cutoff, cutoff
    centred = _centred(*span, 6)
    radial = centred + _shifted(*span, 6) + _shifted(*span, 12)
    # No G5: in a solid its sums dwarf the others, crowd them out of the choice, and fit worse.
    angular = [(eta, zeta, sign) for eta, _ in centred for zeta in _ZETAS for sign in (1, -1)]
    return [Radial(cutoff, *np.transpose(radial)), BehlerAngular(cutoff, *np.transpose(angular))]
