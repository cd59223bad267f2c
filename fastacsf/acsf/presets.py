"""The terms of the published descriptors, each equal to its peer column for column."""

import math
from numbers import Integral

import numpy as np

from ..errors import InputError, checked
from .terms.base import Numbers, Term
from .terms.families import (
    BehlerAngular,
    CosineRadial,
    FourierAngular,
    LogNormalRadial,
    Radial,
    SmithAngular,
)
from .terms.weights import Weights

ANI1X_SPECIES = ("H", "C", "N", "O")
ANI2X_SPECIES = ("H", "C", "N", "O", "S", "F", "Cl")
QML_SPECIES = ("H", "C", "N", "O", "S")

BEHLER_GRID = {
    "cutoff": 6.0,
    "g2": [(eta, shift) for eta in (0.5, 4) for shift in range(6)],
    "g4": [
        (eta, zeta, sign) for eta in (0.005, 0.05) for zeta in (1, 2, 4, 16) for sign in (1, -1)
    ],
}
"""What `behler` means as the name of a preset: a general-purpose grid for molecules."""


def _count(name: str, count: int, least: int = 1) -> int:
    if not isinstance(count, Integral) or not least <= count <= 10_000:
        raise InputError(f"{name} must be a whole number from {least} to 10000, not {count!r}")
    return int(count)


def _length(name: str, length: float) -> float:
    return float(checked(name, length, "positive", ndim=0))


def _shifts(start: float, cutoff: float, count: int) -> tuple[float, ...]:
    return tuple(np.linspace(start, cutoff, count, endpoint=False).tolist())


def _angles(count: int) -> tuple[float, ...]:
    return tuple((k + 0.5) * math.pi / count for k in range(count))


ANI1X_RADIAL = Radial(5.2, 16.0, _shifts(0.9, 5.2, 16), scale=0.25)
ANI1X_ANGULAR = SmithAngular(3.5, 8.0, _shifts(0.9, 3.5, 4), _angles(8), 32.0, cos_scale=0.95)
ANI2X_RADIAL = Radial(5.1, 19.7, _shifts(0.8, 5.1, 16), scale=0.25)
ANI2X_ANGULAR = SmithAngular(3.5, 12.5, _shifts(0.8, 3.5, 8), _angles(4), 14.1, cos_scale=0.95)


def qml(
    nRs2: int,
    nRs3: int,
    nTs: int,
    eta2: float,
    eta3: float,
    zeta: float,
    rcut: float,
    acut: float,
    bin_min: float,
) -> list[Term]:
    first = checked("bin_min", bin_min, ndim=0)
    radial_shifts = np.linspace(first, _length("rcut", rcut), _count("nRs2", nRs2))
    angular_shifts = np.linspace(first, _length("acut", acut), _count("nRs3", nRs3))
    angles = np.linspace(0, math.pi, _count("nTs", nTs))
    return [
        Radial(rcut, eta2, radial_shifts),
        SmithAngular(acut, eta3, angular_shifts, angles, zeta),
    ]


def fchl19(
    nRs2: int,
    nRs3: int,
    nFourier: int,
    eta2: float,
    eta3: float,
    zeta: float,
    rcut: float,
    acut: float,
    two_body_decay: float,
    three_body_decay: float,
    three_body_weight: float,
) -> list[Term]:
    radial_shifts = np.linspace(0, _length("rcut", rcut), _count("nRs2", nRs2) + 1)[1:]
    angular_shifts = np.linspace(0, _length("acut", acut), _count("nRs3", nRs3) + 1)[1:]
    weight = checked("three_body_weight", three_body_weight, ndim=0)
    scale = math.sqrt(_length("eta3", eta3) / math.pi) * float(weight)
    return [
        LogNormalRadial(rcut, eta2, radial_shifts, two_body_decay),
        FourierAngular(acut, eta3, angular_shifts, zeta, three_body_decay, nFourier, scale=scale),
    ]


def _columns(name: str, rows: Numbers | None, fields: tuple[str, ...]) -> np.ndarray | None:
    """DScribe's list of tuples as one list per parameter, or None if there are none."""
    if rows is None or (isinstance(rows, list | tuple | np.ndarray) and not len(rows)):
        return None
    table = checked(name, rows, ndim=2)
    if table.shape[1:] != ((len(fields),) if len(fields) > 1 else ()):
        raise InputError(f"{name} must be a list of ({', '.join(fields)}), not {rows!r}")
    return table.reshape(len(table), -1).T


def behler(
    cutoff: float, g2: Numbers | None, g3: Numbers | None, g4: Numbers | None, g5: Numbers | None
) -> list[Term]:
    terms: list[Term] = [Radial(cutoff)]
    if (columns := _columns("g2", g2, ("eta", "Rs"))) is not None:
        terms.append(Radial(cutoff, *columns))
    if (columns := _columns("g3", g3, ("kappa",))) is not None:
        terms.append(CosineRadial(cutoff, *columns))
    for name, rows in (("g4", g4), ("g5", g5)):
        if (columns := _columns(name, rows, ("eta", "zeta", "lambda"))) is not None:
            eta, zeta, lambdas = columns
            terms.append(BehlerAngular(cutoff, eta, zeta, lambdas, wide=name == "g5"))
    return terms


def wacsf(cutoff: float, n_radial: int, n_angular: int, weights: Weights | None) -> list[Term]:
    """Gastegger and others, J. Chem. Phys. 148, 241709 (2018): shifted radial, centred angular."""
    last = _length("cutoff", cutoff) - 0.5
    if last <= 1:
        raise InputError(f"cutoff must be above 1.5, not {cutoff!r}")
    if _count("n_angular", n_angular, least=0) % 2:
        raise InputError(f"n_angular must be even, to have both signs of lambda, not {n_angular}")
    shifts, step = np.linspace(0.5, last, _count("n_radial", n_radial, least=2), retstep=True)
    by_number = weights is None
    terms: list[Term] = [Radial(cutoff, 0.5 / step**2, shifts, weighted=by_number, weights=weights)]
    if n_angular:
        widths = np.linspace(1, last, n_angular)[: n_angular // 2].repeat(2)
        eta, signs = 0.5 / widths**2, [-1, 1] * (n_angular // 2)
        terms.append(BehlerAngular(cutoff, eta, 1, signs, weighted=by_number, weights=weights))
    return terms
