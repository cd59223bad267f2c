"""Which groups can be summed from moments of their arms, and the tables for that.

If a function is g(a) g(b) Σ c_l P_l(cos θ), the addition theorem turns its sum over all ordered
pairs of arms into Σ_l c_l Σ_m |M_lm|², with the *moments* M_lm = Σ_j g(r_j) Y_lm(u_j). Here

    Y_lm(x, y, z) = √norm_lm × Q_lm(z) × (x + iy)^m,   Q_mm = 1,  Q_(l+1)m = 2z Q_lm − b_lm Q_(l−1)m

Spherical harmonics are bounded by 1, so a high degree costs few digits, unlike powers of x, y, z.
"""

import math
from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.polynomial import legendre

from ..terms import formulas as f
from ..terms.contracts import Formula
from .groups import Group

MAX_DEGREE = 32

DEGREES_AT_ONCE, RADIALS_AT_ONCE = 4, 2
WAVES = 2 * RADIALS_AT_ONCE
"""The real parts of g (x + iy)^m for some radial factors, and then the imaginary parts."""

DEGREE_ROOM = MAX_DEGREE + DEGREES_AT_ONCE
SERIES_ROOM = 48  # whole vectors

NONE = -1

_ALLOWED_ERROR = {"float32": 5e-6, "float64": 1e-12}

_GROUP = np.dtype(
    [
        ("degree", "i8"),  # or NONE, if the group must be summed over triples
        ("heaviest", "i8"),  # the species whose weight the others are relative to, or NONE
        ("risk", "f8"),  # the rounding error in an arm's pairing with itself, over what is allowed
    ],
    align=True,
)


class Moments(NamedTuple):
    groups: np.ndarray
    weights: np.ndarray  # by group and species
    series: np.ndarray  # c_l, by angular factor of the stage
    recurrence: np.ndarray  # b_lm, by m and l
    norms: np.ndarray  # by m, and by l repeated for each of the `WAVES`


def arm_factor(radial: Formula) -> Formula:
    """The g of a radial factor that is g(a) g(b)."""
    if isinstance(radial, f.Gaussians):
        return radial.gaussian
    return radial.function if isinstance(radial, f.OfArms) else radial


def _factors_by_arm(formula: Formula) -> bool:
    if isinstance(formula, f.Gaussians):
        return not formula.closed
    return isinstance(formula.rest if isinstance(formula, f.OfArms) else formula, f.One)


def _degree(angular: Formula | None) -> float:
    """As a polynomial in cos θ. Infinite if it is none."""
    match angular:
        case f.One():
            return 0
        case f.SteepCosinePower():
            return _degree(angular.power)
        case f.BehlerPower() | f.CosinePower(sin_shift=0) if float(angular.zeta).is_integer():
            return angular.zeta
        case f.Harmonic(phase=0):
            return angular.order
    return math.inf


def _series(angular: Formula, cos_scale: float) -> np.ndarray:
    """The c_l of a polynomial, from its values at as many points."""
    degree = int(_degree(angular))
    cosines, _ = legendre.leggauss(degree + 1)
    triangle = f.Triangle(np.ones(1), np.ones(1), (1 - cosines) / 2, (1 + cosines) / 2, cos_scale)
    values = np.broadcast_to(angular(triangle), cosines.shape)
    series = np.linalg.solve(legendre.legvander(cosines, degree), values)
    return np.pad(series, (0, SERIES_ROOM - len(series)))


@cache
def _harmonic_tables(dtype: np.dtype) -> tuple[np.ndarray, np.ndarray]:
    recurrence, norms = np.zeros((2, MAX_DEGREE + 1, DEGREE_ROOM))
    for m in range(MAX_DEGREE + 1):
        for degree in range(m, MAX_DEGREE + 1):
            recurrence[m, degree] = 4 * (degree**2 - m**2) / (4 * degree**2 - 1)
            leading = math.prod(range(1, 2 * degree, 2)) / 2 ** (degree - m)
            factorials = math.factorial(degree + m) * math.factorial(degree - m)
            norms[m, degree] = (2 if m else 1) * leading**2 / factorials
    return recurrence.astype(dtype), norms.repeat(WAVES, axis=1).astype(dtype)


def can_use_moments(group: Group) -> bool:
    by_arm = all(map(_factors_by_arm, (group.shared.envelope, *group.radials)))
    has_weight = any(group.shared.weights or [1])
    return by_arm and has_weight and max(map(_degree, group.angulars)) <= MAX_DEGREE


def plan_moments(groups: Sequence[Group], n_species: int, dtype: np.dtype) -> Moments:
    table, weights = np.full(len(groups), NONE, _GROUP), np.ones((len(groups), n_species), dtype)
    all_series = [np.zeros((len(group.angulars), SERIES_ROOM)) for group in groups]
    for index, (group, series) in enumerate(zip(groups, all_series, strict=True)):
        if not can_use_moments(group):
            continue
        shared, heaviest = group.shared, NONE
        series[:] = [_series(a, shared.cos_scale) for a in group.angulars if a is not None]
        # A direction's rounding error is magnified in proportion to the degree.
        error = np.finfo(dtype).eps * (abs(series) @ np.arange(2, SERIES_ROOM + 2)).max()
        error *= abs(shared.scale)
        if shared.weights is not None:
            heaviest = int(np.argmax(np.abs(shared.weights)))
            weights[index] = np.divide(shared.weights, shared.weights[heaviest])
            error *= shared.weights[heaviest] ** 2
        degree = max(map(_degree, group.angulars))
        table[index] = degree, heaviest, error / _ALLOWED_ERROR[dtype.name]
    return Moments(table, weights, np.vstack(all_series).astype(dtype), *_harmonic_tables(dtype))
